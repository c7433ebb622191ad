// StringConcat, StringNormalizer and StringSplit.
#include <algorithm>
#include <limits>
#include <unordered_set>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/formula.h"
#include "operators/common/work_meter.h"
#include "operators/text/pieces.h"
#include "operators/text/unicode.h"

namespace caffe2_lite {
namespace {

struct Joined {
  std::string operator()(const std::string& a, const std::string& b) const {
    Budget::ChargeText(CountedString::HeapBytes(a.size() + b.size()));
    return a + b;
  }
};

class StringConcat final : public ElementOperator {
 public:
  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    for (const int input : {0, 1}) ctx.Input(input, {DType::kString});
    return formula.Apply({DType::kString, MapRow<Joined, std::string, std::string, std::string>}, inputs);
  }
};

// Drops the elements that are stop words, and changes the case of the others.
class StringNormalizer final : public DynamicOperator {
 public:
  explicit StringNormalizer(const Args& args)
      : mapping_(args.String("locale", "")),
        action_(static_cast<Action>(args.Choice("case_change_action", {"NONE", "LOWER", "UPPER"}))),
        case_sensitive_(args.Bool("is_case_sensitive", false)) {
    for (const std::string& word : args.Strings("stopwords")) stop_words_.insert(Comparable(word));
  }

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& /*caller*/) const override {
    const Tensor& x = StringsOf(*inputs[0]);
    C2L_CHECK(x.rank() == 1 || (x.rank() == 2 && x.shape()[0] == 1), "X has shape ", x.shape(),
              " but must be [C] or [1,C]");
    std::vector<std::string> kept;
    WorkMeter meter;
    for (const std::string& word : x.values<std::string>()) {
      meter.Add(std::ssize(word) + 1);
      if (stop_words_.empty() || !stop_words_.contains(Comparable(word))) kept.push_back(Changed(word));
    }
    if (kept.empty() && x.size() > 0) kept.emplace_back();
    Shape shape = x.shape();
    shape.back() = std::ssize(kept);
    outputs[0] = Tensor::FromValues(std::move(shape), kept);
  }

  void Axes(AxisContext& ctx) const {
    if (!stop_words_.empty()) return;
    ctx.KeepIf(0, [&](int axis) { return axis + 1 == ctx.Input(0).rank(); });
    ctx.SetInfos(0, ctx.Input(0).infos);
  }

 private:
  enum class Action : uint8_t { kNone, kLower, kUpper };

  std::string Comparable(const std::string& word) const { return case_sensitive_ ? word : mapping_.Lower(word); }

  std::string Changed(const std::string& word) const {
    if (action_ == Action::kNone) return word;
    return action_ == Action::kLower ? mapping_.Lower(word) : mapping_.Upper(word);
  }

  CaseMapping mapping_;
  Action action_;
  bool case_sensitive_;
  std::unordered_set<std::string> stop_words_;
};

// Python's str.split() of each element, and the number of its pieces.
class StringSplit final : public DynamicOperator {
 public:
  explicit StringSplit(const Args& args) : delimiter_(args.String("delimiter", "")), limit_(args.Int("maxsplit", -1)) {
    if (limit_ < 0) limit_ = std::numeric_limits<int64_t>::max();
  }

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& /*caller*/) const override {
    const Tensor& x = StringsOf(*inputs[0]);
    std::vector<Pieces> elements;
    std::vector<int64_t> counts;
    WorkMeter meter;
    for (const std::string& text : x.values<std::string>()) {
      meter.Add();
      elements.push_back(delimiter_.empty() ? SplitAtWhitespace(text, meter) : SplitAtDelimiter(text, meter));
      counts.push_back(std::ssize(elements.back()));
    }
    outputs[0] = PadPieces(x.shape(), elements, "");
    outputs[1] = Tensor::FromValues(x.shape(), counts);
  }

  static DType Type(const Node& /*node*/, size_t output) { return output == 0 ? DType::kString : DType::kInt64; }

  static void Sizes(SizeContext& ctx) {
    ctx.SetShape(0, ctx.ShapeThen(0, {}));
    ctx.SetShape(1, ctx.ShapeOf(0));
  }

 private:
  Pieces SplitAtDelimiter(std::string_view text, WorkMeter& meter) const {
    Pieces pieces;
    while (std::ssize(pieces) < limit_) {
      const size_t at = text.find(delimiter_);
      meter.Add(static_cast<int64_t>(std::min(at, text.size())) + 1);
      if (at == std::string_view::npos) break;
      pieces.push_back(text.substr(0, at));
      text.remove_prefix(at + delimiter_.size());
    }
    pieces.push_back(text);
    return pieces;
  }

  Pieces SplitAtWhitespace(std::string_view text, WorkMeter& meter) const {
    Pieces pieces;
    bool after_space = true;
    while (!text.empty()) {
      meter.Add();
      const Character character = FirstCharacter(text);
      const bool is_space = IsWhitespace(character.code);
      if (!is_space) {
        if (after_space && std::ssize(pieces) <= limit_) pieces.push_back(text);
        pieces.back() = {pieces.back().begin(), text.begin() + character.bytes};
      }
      after_space = is_space;
      text.remove_prefix(character.bytes);
    }
    return pieces;
  }

  std::string delimiter_;
  int64_t limit_;
};

}  // namespace

void RegisterStrings(Registry& registry) {
  registry.Add<StringConcat>("StringConcat").Inputs({"A", "B"}).Elementwise().Types(Gives(DType::kString));
  registry.Add<StringNormalizer>("StringNormalizer")
      .Axes(RuleOf<StringNormalizer>)
      .Types(Gives(DType::kString))
      .Sizes([](SizeContext& ctx) { ctx.SetShape(0, ctx.ShapeWith(0, -1, {})); });
  registry.Add<StringSplit>("StringSplit").Outputs({"Y", "counts?"}).Types(StringSplit::Type).Sizes(StringSplit::Sizes);
}

}  // namespace caffe2_lite
