// Scaled dot-product attention. The query heads that share keys are the rows of one matrix, which goes through the two
// products a block at a time, and a block skips the keys that none of its rows may see.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/converter.h"
#include "operators/common/strided_copy.h"
#include "operators/common/type_argument.h"
#include "operators/nn/heads.h"
#include "operators/nn/product.h"
#include "operators/nn/softmax.h"
#include "operators/simd/activation.h"
#include "operators/simd/normalize.h"

namespace caffe2_lite {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };
enum Output : uint8_t { kY, kPresentKey, kPresentValue, kScores };

// What the scores output shows: the result of this stage.
enum class Stage : uint8_t { kProduct, kSoftcap, kBias, kSoftmax };

// Each block packs the keys and the values again, so it must not be short.
constexpr int64_t kBlockRows = 192;
constexpr double kMinParallelWork = 1 << 17;

template <class T>
constexpr T kHidden = -std::numeric_limits<T>::infinity();

// The past and the new keys, or values, as one dense [batch, heads, steps, size].
class Cache {
 public:
  Cache(PrepareContext& ctx, Input input, const Heads& fresh, Input past, Output present)
      : input_(input), past_(past), present_(present) {
    const DType dtype = ctx.InputLike(input, kQuery).dtype;
    Shape shape = fresh.UnpackedShape();
    Shape past_shape = {fresh.batch, fresh.heads, 0, fresh.size};
    if (ctx.HasInput(past)) {
      const Shape& given = ctx.InputLike(past, input).shape;
      if (given.size() == 4) past_shape[2] = given[2];
      C2L_CHECK(given == past_shape, ctx.InputName(past), " has shape ", given, " but must be ", past_shape);
    }
    past_steps_ = past_shape[2];
    shape[2] = CheckedAdd(past_steps_, fresh.steps);
    ctx.SetOutput(present, dtype, shape);
    if (past_steps_ == 0 && !fresh.packed && !ctx.HasOutput(present)) return;
    if (!ctx.HasOutput(present)) scratch_ = ctx.ReserveScratch<std::byte>(static_cast<int64_t>(ByteSize(dtype, shape)));
    copy_past_.emplace(dtype, past_shape, View{StridesOf(past_shape)}, View{StridesOf(shape)});
    copy_fresh_.emplace(dtype, fresh.UnpackedShape(), View{fresh.Strides()},
                        View{StridesOf(shape), past_steps_ * fresh.size});
  }

  int64_t past_steps() const { return past_steps_; }

  const void* Join(const RunContext& run) const {
    if (!copy_fresh_) return run.In(input_);
    void* const joined = scratch_ ? run.Scratch<std::byte>(*scratch_) : run.Out(present_);
    (*copy_past_)(run.In(past_), joined, run.threads);
    (*copy_fresh_)(run.In(input_), joined, run.threads);
    return joined;
  }

 private:
  Input input_;
  Input past_;
  Output present_;
  int64_t past_steps_;
  std::optional<size_t> scratch_;
  std::optional<StridedCopy> copy_past_;
  std::optional<StridedCopy> copy_fresh_;
};

// The mask, as numbers to add to the scores. It hides the keys beyond its last axis, unless that has size 1.
class Bias {
 public:
  Bias(PrepareContext& ctx, const Shape& scores) : columns_(scores.back()), strides_(4) {
    if (!ctx.HasInput(kMask)) return;
    mask_ = ctx.Input(kMask, NumericTypes::With<bool>::kSet);
    Shape covered = scores;
    stretches_ = mask_.rank() == 0 || mask_.shape.back() == 1;
    if (!stretches_) covered.back() = columns_ = std::min(columns_, mask_.shape.back());
    C2L_CHECK(BroadcastsTo(mask_.shape, covered), "attn_mask has shape ", mask_.shape, " but the scores have ", scores);
    strides_ = BroadcastStrides(mask_.shape, covered);
    const DType dtype = ctx.Input(kQuery).dtype;
    if (mask_.dtype != dtype)
      scratch_ = ctx.ReserveScratch<std::byte>(static_cast<int64_t>(ByteSize(dtype, mask_.shape)));
  }

  int64_t columns() const { return columns_; }

  // Null if there is no mask.
  template <class T>
  const T* Load(const RunContext& run) const {
    if (!scratch_) return run.In<T>(kMask);
    T* const numbers = run.Scratch<T>(*scratch_);
    if (mask_.dtype == DType::kBool) {
      std::transform(run.In<bool>(kMask), run.In<bool>(kMask) + mask_.size(), numbers,
                     [](bool kept) { return kept ? 0 : kHidden<T>; });
    } else {
      Converter(mask_.dtype, DTypeOf<T>())(run.In(kMask), numbers, mask_.size(), run.threads);
    }
    return numbers;
  }

  // One row of what Load gave. If it is stretched it is written out to `spare`.
  template <class T>
  const T* Row(const T* numbers, int64_t sample, int64_t head, int64_t step, T* spare) const {
    if (numbers == nullptr) return nullptr;
    const T* const row = numbers + sample * strides_[0] + head * strides_[1] + step * strides_[2];
    if (!stretches_) return row;
    std::fill_n(spare, columns_, *row);
    return spare;
  }

 private:
  TensorInfo mask_;
  int64_t columns_;
  Shape strides_;
  bool stretches_ = false;
  std::optional<size_t> scratch_;
};

struct Options {
  int64_t q_heads;
  int64_t kv_heads;
  std::optional<float> scale;
  float softcap;
  bool causal;
  Stage shown = Stage::kProduct;
  bool wide_softmax = false;
};

template <class T>
class AttentionKernel {
 public:
  AttentionKernel(PrepareContext& ctx, const Options& options, const Heads& q, const Heads& k, const Heads& v)
      : options_(options),
        tuned_(ctx.tuned()),
        q_(q),
        y_{q.batch, q.heads, q.steps, v.size, q.packed},
        kv_heads_(k.heads),
        keys_(ctx, kKey, k, kPastKey, kPresentKey),
        values_(ctx, kValue, v, kPastValue, kPresentValue),
        total_(keys_.past_steps() + k.steps),
        bias_(ctx, {q.batch, q.heads, q.steps, total_}),
        scale_(options.scale ? *options.scale : 1 / std::sqrt(static_cast<T>(std::max<int64_t>(q.size, 1)))),
        group_rows_(q.heads / k.heads * q.steps) {
    C2L_CHECK(keys_.past_steps() == values_.past_steps(), "past_key has ", keys_.past_steps(),
              " steps but past_value has ", values_.past_steps());
    ctx.SetOutput(kY, DTypeOf<T>(), y_.StoredShape());
    ctx.SetOutput(kScores, DTypeOf<T>(), {q.batch, q.heads, q.steps, total_});
    const double work = static_cast<double>(ctx.Output(kY).size()) * static_cast<double>(total_);
    workers_ = work >= kMinParallelWork ? ctx.threads() : 1;
    const int64_t rows = std::min(kBlockRows, group_rows_);
    const int64_t packing = std::max(Scoring(rows, total_).ScratchBytes(), Mixing(rows, total_).ScratchBytes());
    for (int worker = 0; worker < workers_; ++worker) {
      scratch_.push_back({ctx.ReserveScratch<T>(CheckedMul(rows, std::max(q.size, v.size))),
                          ctx.ReserveScratch<T>(CheckedMul(rows, total_)), ctx.ReserveScratch<T>(total_),
                          ctx.ReserveScratch<std::byte>(packing)});
    }
  }

  void operator()(const RunContext& run) const {
    const Operands operands = {static_cast<const T*>(keys_.Join(run)), static_cast<const T*>(values_.Join(run)),
                               bias_.Load<T>(run)};
    const int64_t blocks = CeilDiv(group_rows_, kBlockRows);
    ParallelFor(workers_, q_.batch * kv_heads_ * blocks, [&](int64_t task, int worker) {
      const int64_t first = task % blocks * kBlockRows;
      Attend(run, operands, task / blocks, first, std::min(kBlockRows, group_rows_ - first), scratch_[worker]);
    });
  }

 private:
  struct Operands {
    const T* keys;
    const T* values;
    const T* bias;
  };

  struct Scratch {
    size_t rows;  // The queries, and then the results.
    size_t scores;
    size_t bias;
    size_t packing;
  };

  struct Query {
    int64_t sample;
    int64_t head;
    int64_t step;
  };

  Product Scoring(int64_t rows, int64_t keys) const { return {DTypeOf<T>(), tuned_, rows, keys, q_.size, false, true}; }
  Product Mixing(int64_t rows, int64_t keys) const { return {DTypeOf<T>(), tuned_, rows, y_.size, keys}; }

  // `row` counts [batch, heads, steps].
  Query QueryAt(int64_t row) const { return {row / q_.steps / q_.heads, row / q_.steps % q_.heads, row % q_.steps}; }

  // The number of keys, from the first, that are not hidden by their position.
  int64_t Visible(const RunContext& run, const Query& query) const {
    const int64_t length = run.In(kLengths) != nullptr ? run.In<int64_t>(kLengths)[query.sample] : total_;
    C2L_CHECK(length >= 0 && length <= total_, "nonpad_kv_seqlen holds ", length, " but there are ", total_, " keys");
    return std::min({length, bias_.columns(), options_.causal ? keys_.past_steps() + query.step + 1 : total_});
  }

  // `group` counts [batch, key heads].
  void Attend(const RunContext& run, const Operands& in, int64_t group, int64_t first, int64_t count,
              const Scratch& at) const {
    T* const rows = run.Scratch<T>(at.rows);
    T* const scores = run.Scratch<T>(at.scores);
    first += group * group_rows_;
    int64_t keys = run.Out(kScores) != nullptr ? total_ : 0;
    for (int64_t i = 0; i < count; ++i) {
      const Query query = QueryAt(first + i);
      std::copy_n(run.In<T>(kQuery) + q_.Offset(query.sample, query.head, query.step), q_.size, rows + i * q_.size);
      keys = std::max(keys, Visible(run, query));
    }
    Scoring(count, keys)(rows, in.keys + group * total_ * q_.size, scores, run.Scratch<std::byte>(at.packing), 1);
    for (int64_t i = 0; i < count; ++i) {
      const Query query = QueryAt(first + i);
      const T* const bias = bias_.Row(in.bias, query.sample, query.head, query.step, run.Scratch<T>(at.bias));
      T* const shown = run.Out(kScores) != nullptr ? run.Out<T>(kScores) + (first + i) * total_ : nullptr;
      Weigh({scores + i * keys, static_cast<size_t>(keys)}, bias, Visible(run, query), shown);
    }
    Mixing(count, keys)(scores, in.values + group * total_ * y_.size, rows, run.Scratch<std::byte>(at.packing), 1);
    for (int64_t i = 0; i < count; ++i) {
      const Query query = QueryAt(first + i);
      std::copy_n(rows + i * y_.size, y_.size, run.Out<T>(kY) + y_.Offset(query.sample, query.head, query.step));
    }
  }

  // Turns one query's products into weights. A query that sees no key gets zeros. `bias` and `shown` may be null.
  void Weigh(std::span<T> row, const T* bias, int64_t visible, T* shown) const {
    if (bias != nullptr && std::all_of(bias, bias + visible, [](T value) { return value == kHidden<T>; })) visible = 0;
    if constexpr (std::is_same_v<T, float>) {
      if (tuned_ && shown == nullptr && !options_.wide_softmax) {
        const float cap = options_.softcap;
        if (cap > 0)
          simd::Activate({Activation::Kind::kScaledTanh, cap, scale_ / cap}, row.data(), row.data(), visible);
        simd::MaskedSoftmax(row.data(), cap > 0 ? 1 : scale_, bias, row.data(), visible);
        return std::fill(row.begin() + visible, row.end(), 0);
      }
    }
    const auto reach = [&](Stage stage) {
      if (shown != nullptr && stage == options_.shown) std::ranges::copy(row, shown);
    };
    for (T& score : row) score *= scale_;
    reach(Stage::kProduct);
    if (options_.softcap > 0) {
      for (T& score : row) score = options_.softcap * std::tanh(score / options_.softcap);
    }
    reach(Stage::kSoftcap);
    for (int64_t i = 0; i < std::ssize(row); ++i)
      row[i] = i >= visible ? kHidden<T> : bias != nullptr ? row[i] + bias[i] : row[i];
    reach(Stage::kBias);
    if (visible > 0) SoftmaxLine(row.data(), row.data(), visible, 1, /*logarithm=*/false);
    std::fill(row.begin() + visible, row.end(), 0);
    reach(Stage::kSoftmax);
  }

  Options options_;
  bool tuned_;
  Heads q_;
  Heads y_;
  int64_t kv_heads_;
  Cache keys_;
  Cache values_;
  int64_t total_;  // The number of keys, past and new.
  Bias bias_;
  T scale_;
  int64_t group_rows_;
  int workers_ = 1;
  std::vector<Scratch> scratch_;  // For each worker.
};

class Attention final : public Operator {
 public:
  explicit Attention(const Args& args)
      : options_{args.Int("q_num_heads", 0),
                 args.Int("kv_num_heads", 0),
                 {},
                 args.Float("softcap", 0),
                 args.Bool("is_causal", false)} {
    if (args.Has("scale")) options_.scale = args.Float("scale");
    const int64_t mode = args.Int("qk_matmul_output_mode", 0);
    C2L_CHECK(mode >= 0 && mode <= 3, "qk_matmul_output_mode is ", mode, " but must be from 0 to 3");
    options_.shown = static_cast<Stage>(mode);
    // The plain softmax is float64, and the tuned one is as good as any narrower type.
    options_.wide_softmax = TypeArgument(args, "softmax_precision", kRealTypes) == DType::kFloat64;
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = ctx.Input(kQuery, FloatTypes::kSet).dtype;
    const Heads q = Heads::Of(ctx, kQuery, options_.q_heads, "q_num_heads");
    const Heads k = Heads::Of(ctx, kKey, options_.kv_heads, "kv_num_heads");
    const Heads v = Heads::Of(ctx, kValue, options_.kv_heads, "kv_num_heads");
    C2L_CHECK(k.heads > 0 && q.heads % k.heads == 0, "Q's ", q.heads, " heads do not divide among K's ", k.heads);
    C2L_CHECK(k.batch == q.batch && k.size == q.size, "Q has heads of shape ", q.UnpackedShape(), " but K has ",
              k.UnpackedShape(), ", with another batch or head size");
    C2L_CHECK(v.batch == k.batch && v.heads == k.heads && v.steps == k.steps, "K has heads of shape ",
              k.UnpackedShape(), " but V has ", v.UnpackedShape(), ", which may differ only in the head size");
    C2L_CHECK(ctx.HasInput(kPastKey) == ctx.HasInput(kPastValue), "past_key and past_value must be given together");
    C2L_CHECK(!ctx.HasInput(kLengths) || ctx.Input(kLengths, {DType::kInt64}).shape == Shape{q.batch},
              "nonpad_kv_seqlen must have shape ", Shape{q.batch});
    return FloatTypes::Dispatch(dtype, [&]<class T>() -> Kernel { return AttentionKernel<T>(ctx, options_, q, k, v); });
  }

 private:
  Options options_;
};

}  // namespace

void RegisterScaledAttention(Registry& registry) {
  registry.Add<Attention>("Attention")
      .Inputs({"Q", "K", "V", "attn_mask?", "past_key?", "past_value?", "nonpad_kv_seqlen?"})
      .Outputs({"Y", "present_key?", "present_value?", "qk_matmul_output?"})
      .WidensHalves(4);
}

}  // namespace caffe2_lite
