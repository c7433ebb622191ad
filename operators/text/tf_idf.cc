#include <algorithm>
#include <unordered_map>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/list_argument.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/key_index.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kTokensPerTask = 2048;

// The n-grams of a pool. A token is a number below the pool's size, and a node stands for the tokens that lead to it.
class Trie {
 public:
  static constexpr int64_t kRoot = 0;
  static constexpr int64_t kNone = -1;

  explicit Trie(int64_t tokens) : tokens_(tokens) {}

  void Add(std::span<const int64_t> tokens, int64_t gram) {
    int64_t node = kRoot;
    for (const int64_t token : tokens) {
      node = children_.try_emplace(node * tokens_ + token, std::ssize(grams_)).first->second;
      if (node == std::ssize(grams_)) grams_.push_back(kNone);
    }
    C2L_CHECK(grams_[node] == kNone, "the n-grams ", grams_[node], " and ", gram, " of the pool are the same");
    grams_[node] = gram;
  }

  // Both may return kNone.
  int64_t Child(int64_t node, int64_t token) const {
    const auto found = token == KeyIndex::kAbsent ? children_.end() : children_.find(node * tokens_ + token);
    return found != children_.end() ? found->second : kNone;
  }
  int64_t GramAt(int64_t node) const { return grams_[node]; }

 private:
  int64_t tokens_;
  std::unordered_map<int64_t, int64_t> children_;
  std::vector<int64_t> grams_ = {kNone};
};

// Counts the n-grams of a pool in each row of tokens.
class TfIdfVectorizer final : public Operator {
 public:
  explicit TfIdfVectorizer(const Args& args)
      : TfIdfVectorizer(args, ListArgument(args, {"pool_strings", "pool_int64s"})) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, IndexTypes::With<std::string>::kSet);
    vocabulary_.CheckComparable(x.dtype);
    C2L_CHECK(x.rank() == 1 || x.rank() == 2, "X has shape ", x.shape, " but must be [C] or [N,C]");
    const int64_t rows = x.rank() == 2 ? x.shape[0] : 1;
    const int64_t length = x.shape.back();
    ctx.SetOutput(0, DType::kFloat32, x.rank() == 2 ? Shape{rows, width_} : Shape{width_});
    const size_t scratch = ctx.ReserveScratch<int64_t>(x.size());
    return [=, this, dtype = x.dtype](const RunContext& run) {
      ParallelForRanges(run.threads, rows, CeilDiv(kTokensPerTask, length + 1), [&](int64_t begin, int64_t end) {
        WorkMeter meter;
        for (int64_t row = begin; row < end; ++row) {
          const std::span tokens(run.Scratch<int64_t>(scratch) + row * length, length);
          vocabulary_.Find(dtype, AddBytes(run.In(0), row * length * WidthOf(dtype)), length, tokens.data());
          Vectorize(tokens, run.Out<float>(0) + row * width_, meter);
        }
      });
    };
  }

  void Axes(AxisContext& ctx) const {
    const std::optional<std::string>& padding = ctx.Input(0).fact.padding;
    if (ctx.AxisOf(0) != 0 || ctx.Input(0).rank() != 2) return;
    if (!padding || vocabulary_.Find(Tensor::FromValues<std::string>({1}, {*padding}))[0] < 0)
      ctx.KeepPadded(0, /*passes_on=*/false);
  }

  void Sizes(SizeContext& ctx) const {
    ctx.SetShape(0, ctx.Input(0).rank == 0 ? Dims{width_} : ctx.ShapeWith(0, -1, width_));
  }

 private:
  enum class Mode : uint8_t { kTf, kIdf, kTfIdf };

  TfIdfVectorizer(const Args& args, const Tensor& pool)
      : vocabulary_(pool),
        trie_(pool.size()),
        mode_(static_cast<Mode>(args.Choice("mode", {"TF", "IDF", "TFIDF"}))),
        min_length_(args.Int("min_gram_length")),
        max_length_(args.Int("max_gram_length")),
        max_skip_(args.Int("max_skip_count")),
        columns_(args.Ints("ngram_indexes")),
        weights_(args.Floats("weights")) {
    C2L_CHECK(min_length_ >= 1 && min_length_ <= max_length_, "min_gram_length is ", min_length_,
              " but must be from 1 to max_gram_length, which is ", max_length_);
    C2L_CHECK(max_skip_ >= 0, "max_skip_count is ", max_skip_, " but must not be negative");
    const int64_t grams = AddGrams(vocabulary_.Find(pool), args.Ints("ngram_counts"));
    C2L_CHECK(std::ssize(columns_) == grams, "ngram_indexes has ", columns_.size(), " elements for ", grams,
              " n-grams");
    C2L_CHECK(weights_.empty() || std::ssize(weights_) == grams, "weights has ", weights_.size(), " elements for ",
              grams, " n-grams");
    if (weights_.empty() || mode_ == Mode::kTf) weights_.assign(grams, 1);
    for (const int64_t column : columns_) {
      C2L_CHECK(column >= 0, "ngram_indexes holds ", column, ", which is negative");
      width_ = std::max(width_, CheckedAdd(column, 1));
    }
  }

  // The n-grams of the pool begin at starts[n - 1]. Returns how many there are of all lengths.
  int64_t AddGrams(std::span<const int64_t> pool, std::vector<int64_t> starts) {
    starts.push_back(std::ssize(pool));
    C2L_CHECK(starts[0] >= 0 && std::ranges::is_sorted(starts), "ngram_counts must ascend from 0 to the pool's size, ",
              pool.size());
    int64_t grams = 0;
    for (int64_t n = 1; n < std::ssize(starts); ++n) {
      const int64_t size = starts[n] - starts[n - 1];
      C2L_CHECK(size % n == 0, "ngram_counts leaves ", size, " elements of the pool for n-grams of length ", n);
      for (int64_t at = starts[n - 1]; at < starts[n]; at += n) trie_.Add(pool.subspan(at, n), grams++);
    }
    return grams;
  }

  // Appends the n-grams that begin with the first token and take every `step`th.
  void FindGrams(std::span<const int64_t> tokens, int64_t step, std::vector<int64_t>& grams) const {
    const int64_t shortest =
        std::max<int64_t>(min_length_, step > 1 ? 2 : 1);  // A single token is the same at any step.
    int64_t node = Trie::kRoot;
    for (int64_t n = 1, at = 0; n <= max_length_ && at < std::ssize(tokens); ++n, at += step) {
      node = trie_.Child(node, tokens[at]);
      if (node == Trie::kNone) return;
      if (n >= shortest && trie_.GramAt(node) != Trie::kNone) grams.push_back(trie_.GramAt(node));
    }
  }

  void Vectorize(std::span<const int64_t> tokens, float* y, WorkMeter& meter) const {
    std::vector<int64_t> grams;
    for (int64_t first = 0; first < std::ssize(tokens); ++first) {
      const int64_t max_skip = max_length_ > 1 ? std::min(max_skip_, std::ssize(tokens) - first) : 0;
      meter.Add(max_skip + 1);
      for (int64_t skip = 0; skip <= max_skip; ++skip) FindGrams(tokens.subspan(first), skip + 1, grams);
    }
    meter.Add(width_);
    std::fill_n(y, width_, 0);
    for (const int64_t gram : grams) y[columns_[gram]] = weights_[gram] + (mode_ == Mode::kIdf ? 0 : y[columns_[gram]]);
  }

  KeyIndex vocabulary_;
  Trie trie_;
  Mode mode_;
  int64_t min_length_;
  int64_t max_length_;
  int64_t max_skip_;
  std::vector<int64_t> columns_;  // These two have an element for each n-gram.
  std::vector<float> weights_;
  int64_t width_ = 0;
};

}  // namespace

void RegisterTfIdf(Registry& registry) {
  registry.Add<TfIdfVectorizer>("TfIdfVectorizer")
      .Axes(RuleOf<TfIdfVectorizer>)
      .Types(Gives(DType::kFloat32))
      .Sizes(SizeRuleOf<TfIdfVectorizer>);
}

}  // namespace caffe2_lite
