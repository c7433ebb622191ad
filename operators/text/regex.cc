// RegexFullMatch and Tokenizer.
#include <re2/re2.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/work_meter.h"
#include "operators/text/pieces.h"
#include "operators/text/unicode.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kMatchesPerTask = 1024;

class Pattern {
 public:
  explicit Pattern(const std::string& pattern) {
    RE2::Options options(RE2::Quiet);
    options.set_longest_match(true);
    regex_ = std::make_unique<RE2>(pattern, options);
    C2L_CHECK(regex_->ok(), Quoted(pattern), " is no regular expression in RE2's syntax: ", regex_->error());
  }

  bool MatchesWhole(const std::string& text) const { return RE2::FullMatch(text, *regex_); }

  // From left to right, each as long as it can be and none empty.
  Pieces Matches(std::string_view text) const {
    Pieces matches;
    re2::StringPiece match;
    for (size_t at = 0; at < text.size();) {
      CheckInterrupt();
      if (!regex_->Match({text.data(), text.size()}, at, text.size(), RE2::UNANCHORED, &match, 1)) break;
      at = match.data() + match.size() - text.data();
      if (!match.empty()) {
        matches.emplace_back(match.data(), match.size());
      } else if (at < text.size()) {
        at += FirstCharacter(text.substr(at)).bytes;
      }
    }
    return matches;
  }

  // What lies before, between and after the matches in each piece.
  Pieces Gaps(const Pieces& pieces) const {
    Pieces gaps;
    for (const std::string_view piece : pieces) {
      const char* begin = piece.data();
      for (const std::string_view match : Matches(piece)) {
        gaps.emplace_back(std::exchange(begin, match.data() + match.size()), match.data());
      }
      gaps.emplace_back(begin, piece.data() + piece.size());
    }
    return gaps;
  }

 private:
  std::unique_ptr<RE2> regex_;
};

class RegexFullMatch final : public Operator {
 public:
  explicit RegexFullMatch(const Args& args) : pattern_(args.String("pattern")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, {DType::kString});
    ctx.SetOutput(0, DType::kBool, x.shape);
    return [this, size = x.size()](const RunContext& run) {
      ParallelForRanges(run.threads, size, kMatchesPerTask, [&](int64_t begin, int64_t end) {
        WorkMeter meter;
        for (int64_t i = begin; i < end; ++i) {
          const std::string& text = run.In<std::string>(0)[i];
          meter.Add(std::ssize(text) + 1);
          run.Out<bool>(0)[i] = pattern_.MatchesWhole(text);
        }
      });
    };
  }

 private:
  Pattern pattern_;
};

// Cuts each string into the matches of `tokenexp`, or at the matches of each of the `separators` in turn. It belongs to
// the domain com.microsoft, and scikit-learn's text vectorizers are exported with it.
class Tokenizer final : public DynamicOperator {
 public:
  explicit Tokenizer(const Args& args)
      : mark_(args.Int("mark") != 0), min_length_(args.Int("mincharnum")), padding_(args.String("pad_value")) {
    const std::string token = args.String("tokenexp", "");
    const std::vector<std::string> separators = args.Strings("separators");
    C2L_CHECK(token.empty() != separators.empty(), "exactly one of tokenexp and separators must be given");
    C2L_CHECK(min_length_ > 0, "mincharnum is ", min_length_, " but must be positive");
    if (!token.empty()) {
      token_.emplace(token);
    } else if (separators == std::vector<std::string>{""}) {
      token_.emplace("(?s).");
    } else {
      for (const std::string& separator : separators) separators_.emplace_back(separator);
    }
  }

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& /*caller*/) const override {
    const Tensor& x = StringsOf(*inputs[0]);
    std::vector<Pieces> elements;
    WorkMeter meter;
    for (const std::string& text : x.values<std::string>()) {
      meter.Add();
      elements.push_back(Tokenize(text));
    }
    outputs[0] = PadPieces(x.shape(), elements, padding_);
  }

  void Axes(AxisContext& ctx) const {
    // The number of tokens stands as 1. Whatever does not allow for padding counts as mixing the rows.
    Track tokens = ctx.Input(0);
    if (ctx.AxisOf(0) != 0 || tokens.fact.padding) return;
    tokens.fact.padding = padding_;
    tokens.fact.mixer = ctx.location();
    tokens.values.clear();
    for (TensorInfo& info : tokens.infos) info.shape.push_back(1);
    ctx.SetOutput(0, std::move(tokens));
  }

 private:
  static constexpr std::string_view kStartOfText = "\x02";
  static constexpr std::string_view kEndOfText = "\x03";

  Pieces Tokenize(std::string_view text) const {
    Pieces tokens = token_ ? token_->Matches(text) : Pieces{text};
    for (const Pattern& separator : separators_) tokens = separator.Gaps(tokens);
    std::erase_if(tokens, [&](std::string_view token) { return CountCharacters(token) < min_length_; });
    if (mark_) {
      tokens.insert(tokens.begin(), kStartOfText);
      tokens.push_back(kEndOfText);
    }
    return tokens;
  }

  bool mark_;
  int64_t min_length_;
  std::string padding_;
  std::optional<Pattern> token_;
  std::vector<Pattern> separators_;
};

}  // namespace

void RegisterRegex(Registry& registry) {
  registry.Add<RegexFullMatch>("RegexFullMatch").Elementwise().Types(Gives(DType::kBool));
  registry.Add<Tokenizer>("Tokenizer").Axes(RuleOf<Tokenizer>).Types(Gives(DType::kString)).Sizes([](SizeContext& ctx) {
    ctx.SetShape(0, ctx.ShapeThen(0, {}));
  });
}

}  // namespace caffe2_lite
