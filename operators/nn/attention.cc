// Scaled dot-product attention. The tuned path is TiledAttention. On the plain one, the query heads that share keys are
// the rows of one matrix, which goes through the two products a block at a time.
#include "operators/nn/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/converter.h"
#include "operators/common/strided_copy.h"
#include "operators/common/type_argument.h"
#include "operators/nn/padded_attention.h"
#include "operators/nn/product.h"
#include "operators/nn/softmax.h"
#include "operators/nn/tiled_attention.h"

namespace caffe2_lite {
namespace {

using Input = AttentionArgs::Input;
using Output = AttentionArgs::Output;
using Stage = AttentionArgs::Stage;
using enum Input;
using enum Output;

// Each block packs the keys and the values again, so it must not be short.
constexpr int64_t kBlockRows = 192;
constexpr double kMinParallelWork = 1 << 17;

template <class T>
constexpr T kHidden = -std::numeric_limits<T>::infinity();

// The past and the new keys, or values, as one [batch, heads, steps, size].
class Cache {
 public:
  // Unless it must be `dense`, it may be the new ones where they lie. If it is `cached`, it has been joined already.
  Cache(PrepareContext& ctx, Input input, const Heads& fresh, Input past, Output present, bool dense,
        const CachedHeads* cached)
      : input_(input), past_(past), present_(present), heads_(fresh) {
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
    if (cached != nullptr) {
      heads_.steps = shape[2];
      heads_.packed = fresh.packed && !ctx.HasInput(past);
      cached_ = *cached;
      ctx.Absorb(input);
      ctx.Absorb(past);
      return;
    }
    if (past_steps_ == 0 && !(dense && fresh.packed) && !ctx.HasOutput(present)) return;
    heads_ = {shape[0], shape[1], shape[2], shape[3], false};
    if (!ctx.HasOutput(present)) scratch_ = ctx.ReserveScratch<std::byte>(static_cast<int64_t>(ByteSize(dtype, shape)));
    copy_past_.emplace(dtype, past_shape, View{StridesOf(past_shape)}, View{StridesOf(shape)});
    copy_fresh_.emplace(dtype, fresh.UnpackedShape(), View{fresh.Strides()},
                        View{StridesOf(shape), past_steps_ * fresh.size});
  }

  const Heads& heads() const { return heads_; }
  int64_t past_steps() const { return past_steps_; }
  // Whether it is just the new ones, where they lie.
  bool is_input() const { return !cached_ && !copy_fresh_; }

  // As Heads::Layout, in what Join gives.
  StridedLayout Layout(int64_t count, int64_t length) const {
    if (!cached_) return heads_.Layout(count, length);
    const auto [batch, heads, steps, size, packed] = heads_;
    std::optional<StridedLayout> layout = cached_->layout;
    if (packed) layout = layout->Reshaped({batch, steps, heads, size}).Transposed(Shape{0, 2, 1, 3});
    if (layout) layout = layout->Sliced(2, 0, length);
    if (layout)
      layout = layout->Reshaped({batch, heads, 1, length, size}).Expanded({batch, heads, count / heads, length, size});
    C2L_CHECK(layout, "the heads of the cache are not evenly spaced");
    return layout->Reshaped({batch, count, length, size});
  }

  const void* Join(const RunContext& run) const {
    if (cached_) return run.In(cached_->buffer);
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
  Heads heads_;
  int64_t past_steps_;
  std::optional<size_t> scratch_;
  std::optional<StridedCopy> copy_past_;
  std::optional<StridedCopy> copy_fresh_;
  std::optional<CachedHeads> cached_;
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

  const Shape& shape() const { return mask_.shape; }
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

template <class T>
T ScaleFor(const AttentionArgs& args, const Heads& q) {
  return args.scale ? *args.scale : 1 / std::sqrt(static_cast<T>(std::max<int64_t>(q.size, 1)));
}

// What both kernels start from.
struct Problem {
  Problem(PrepareContext& ctx, const AttentionArgs& options, const Heads& q, const Heads& k, const Heads& v, bool dense,
          const CachedHeads* cached_keys, const CachedHeads* cached_values)
      : options(options),
        q(q),
        y(options.ResultHeads(ctx, q, v.size)),
        keys(ctx, kKey, k, kPastKey, kPresentKey, dense, cached_keys),
        values(ctx, kValue, v, kPastValue, kPresentValue, dense, cached_values),
        total(keys.heads().steps),
        window(options.WindowFor(ctx, q)),
        bias(ctx, {q.batch, q.heads, q.steps, total}) {
    C2L_CHECK(keys.past_steps() == values.past_steps(), "past_key has ", keys.past_steps(),
              " steps but past_value has ", values.past_steps());
    ctx.SetOutput(kY, ctx.Input(kQuery).dtype,
                  options.y_steps_first ? Shape{y.batch, y.steps, y.heads, y.size} : y.StoredShape());
    ctx.SetOutput(kScores, ctx.Input(kQuery).dtype, {q.batch, q.heads, q.steps, total});
  }

  // The keys that are not hidden by their position.
  KeyRange Visible(const RunContext& run, int64_t sample, int64_t step) const {
    const int64_t length = run.In(kLengths) != nullptr ? run.In<int64_t>(kLengths)[sample] : total;
    C2L_CHECK(length >= 0 && length <= total, "nonpad_kv_seqlen holds ", length, " but there are ", total, " keys");
    return window.For(step, length, bias.columns());
  }

  AttentionArgs options;
  Heads q;
  Heads y;
  Cache keys;
  Cache values;
  int64_t total;  // The number of keys, past and new.
  KeyWindow window;
  Bias bias;
};

// Y must not be empty.
Kernel PrepareTiled(PrepareContext& ctx, const Problem& p) {
  const int64_t samples = ctx.HasInput(kLengths) ? p.q.batch : 1;
  const int64_t steps = p.window.is_bounded() ? p.q.steps : 1;
  const TiledAttention::Layouts layouts = {.q = p.q.Layout(p.q.heads, p.q.steps),
                                           .k = p.keys.Layout(p.q.heads, p.bias.columns()),
                                           .v = p.values.Layout(p.q.heads, p.bias.columns()),
                                           .y = p.y.Layout(p.q.heads, p.q.steps),
                                           .mask = p.bias.shape(),
                                           .limits = {samples, 1, steps, 1}};
  auto operands = [p, samples, steps, scratch = ctx.ReserveScratch<KeyRange>(samples * steps)](const RunContext& run) {
    auto* const limits = run.Scratch<KeyRange>(scratch);
    for (int64_t i = 0; i < samples * steps; ++i) limits[i] = p.Visible(run, i / steps, i % steps);
    return TiledAttention::Operands{run.In<float>(kQuery),
                                    static_cast<const float*>(p.keys.Join(run)),
                                    static_cast<const float*>(p.values.Join(run)),
                                    run.Out<float>(kY),
                                    p.bias.Load<float>(run),
                                    limits};
  };
  const simd::Weighting weighting = p.options.WeightingFor(p.q);
  if (p.keys.is_input() && p.values.is_input())
    return PreparePaddedAttention(ctx, layouts, weighting, std::move(operands));
  return [attend = TiledAttention(ctx, layouts, weighting), operands = std::move(operands)](const RunContext& run) {
    attend(run, operands(run));
  };
}

template <class T>
class PlainKernel {
 public:
  PlainKernel(PrepareContext& ctx, const Problem& problem)
      : p_(problem), tuned_(ctx.tuned()), group_rows_(p_.q.heads / p_.keys.heads().heads * p_.q.steps) {
    const double work = static_cast<double>(ctx.Output(kY).size()) * static_cast<double>(p_.total);
    workers_ = work >= kMinParallelWork ? ctx.threads() : 1;
    const int64_t rows = std::min(kBlockRows, group_rows_);
    const int64_t packing = std::max(Scoring(rows, p_.total).ScratchBytes(), Mixing(rows, p_.total).ScratchBytes());
    for (int worker = 0; worker < workers_; ++worker) {
      scratch_.push_back({ctx.ReserveScratch<T>(CheckedMul(rows, std::max(p_.q.size, p_.y.size))),
                          ctx.ReserveScratch<T>(CheckedMul(rows, p_.total)), ctx.ReserveScratch<T>(p_.total),
                          ctx.ReserveScratch<std::byte>(packing)});
    }
  }

  void operator()(const RunContext& run) const {
    const Operands operands = {static_cast<const T*>(p_.keys.Join(run)), static_cast<const T*>(p_.values.Join(run)),
                               p_.bias.Load<T>(run)};
    const int64_t blocks = CeilDiv(group_rows_, kBlockRows);
    ParallelFor(workers_, p_.q.batch * p_.keys.heads().heads * blocks, [&](int64_t task, int worker) {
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

  Product Scoring(int64_t rows, int64_t keys) const {
    return {DTypeOf<T>(), tuned_, rows, keys, p_.q.size, false, true};
  }
  Product Mixing(int64_t rows, int64_t keys) const { return {DTypeOf<T>(), tuned_, rows, p_.y.size, keys}; }

  // `row` counts [batch, heads, steps].
  Query QueryAt(int64_t row) const {
    return {row / p_.q.steps / p_.q.heads, row / p_.q.steps % p_.q.heads, row % p_.q.steps};
  }

  // `group` counts [batch, key heads].
  void Attend(const RunContext& run, const Operands& in, int64_t group, int64_t first, int64_t count,
              const Scratch& at) const {
    T* const rows = run.Scratch<T>(at.rows);
    T* const scores = run.Scratch<T>(at.scores);
    first += group * group_rows_;
    int64_t keys = run.Out(kScores) != nullptr ? p_.total : 0;
    for (int64_t i = 0; i < count; ++i) {
      const Query query = QueryAt(first + i);
      std::copy_n(run.In<T>(kQuery) + p_.q.Offset(query.sample, query.head, query.step), p_.q.size,
                  rows + i * p_.q.size);
      keys = std::max(keys, p_.Visible(run, query.sample, query.step).end);
    }
    Scoring(count, keys)(rows, in.keys + group * p_.total * p_.q.size, scores, run.Scratch<std::byte>(at.packing), 1);
    for (int64_t i = 0; i < count; ++i) {
      const Query query = QueryAt(first + i);
      const T* const bias = p_.bias.Row(in.bias, query.sample, query.head, query.step, run.Scratch<T>(at.bias));
      T* const shown = run.Out(kScores) != nullptr ? run.Out<T>(kScores) + (first + i) * p_.total : nullptr;
      Weigh({scores + i * keys, static_cast<size_t>(keys)}, bias, p_.Visible(run, query.sample, query.step), shown);
    }
    Mixing(count, keys)(scores, in.values + group * p_.total * p_.y.size, rows, run.Scratch<std::byte>(at.packing), 1);
    for (int64_t i = 0; i < count; ++i) {
      const Query query = QueryAt(first + i);
      std::copy_n(rows + i * p_.y.size, p_.y.size, run.Out<T>(kY) + p_.y.Offset(query.sample, query.head, query.step));
    }
  }

  // Turns one query's products into weights. A query that sees no key gets zeros. `bias` and `shown` may be null.
  void Weigh(std::span<T> row, const T* bias, KeyRange visible, T* shown) const {
    const auto hides_all = [&](const T* values) {
      return std::all_of(values + visible.begin, values + visible.end, [](T value) { return value == kHidden<T>; });
    };
    if (bias != nullptr && hides_all(bias)) visible = {0, 0};
    const auto reach = [&](Stage stage) {
      if (shown != nullptr && stage == p_.options.shown) std::ranges::copy(row, shown);
    };
    const T scale = ScaleFor<T>(p_.options, p_.q);
    for (T& score : row) score *= scale;
    reach(Stage::kProduct);
    if (p_.options.softcap > 0) {
      for (T& score : row) score = p_.options.softcap * std::tanh(score / p_.options.softcap);
    }
    reach(Stage::kSoftcap);
    for (int64_t i = 0; i < std::ssize(row); ++i)
      row[i] = i < visible.begin || i >= visible.end ? kHidden<T> : bias != nullptr ? row[i] + bias[i] : row[i];
    reach(Stage::kBias);
    if (hides_all(row.data())) visible = {0, 0};
    T* const seen = row.data() + visible.begin;
    if (visible.size() > 0) SoftmaxLine(seen, seen, visible.size(), 1, /*logarithm=*/false);
    std::fill(row.data(), seen, 0);
    std::fill(row.begin() + visible.end, row.end(), 0);
    reach(Stage::kSoftmax);
  }

  Problem p_;
  bool tuned_;
  int64_t group_rows_;
  int workers_ = 1;
  std::vector<Scratch> scratch_;  // For each worker.
};

Kernel PrepareAttention(PrepareContext& ctx, const AttentionArgs& options, const CachedHeads* cached_keys = nullptr,
                        const CachedHeads* cached_values = nullptr) {
  const DType dtype = ctx.Input(kQuery, FloatTypes::kSet).dtype;
  const Heads q = options.HeadsOf(ctx, kQuery);
  const Heads k = options.HeadsOf(ctx, kKey);
  const Heads v = options.HeadsOf(ctx, kValue);
  C2L_CHECK(k.heads > 0 && q.heads % k.heads == 0, "Q's ", q.heads, " heads do not divide among K's ", k.heads);
  C2L_CHECK(k.batch == q.batch && k.size == q.size, "Q has heads of shape ", q.UnpackedShape(), " but K has ",
            k.UnpackedShape(), ", with another batch or head size");
  C2L_CHECK(v.batch == k.batch && v.heads == k.heads && v.steps == k.steps, "K has heads of shape ", k.UnpackedShape(),
            " but V has ", v.UnpackedShape(), ", which may differ only in the head size");
  C2L_CHECK(ctx.HasInput(kPastKey) == ctx.HasInput(kPastValue), "past_key and past_value must be given together");
  C2L_CHECK(!ctx.HasInput(kLengths) || ctx.Input(kLengths, {DType::kInt64}).shape == Shape{q.batch},
            "nonpad_kv_seqlen must have shape ", Shape{q.batch});
  const bool tiled = ctx.tuned() && dtype == DType::kFloat32 && !ctx.HasOutput(kScores) && !options.wide_softmax &&
                     ctx.Input(kQuery).size() > 0 && v.size > 0;
  C2L_CHECK(tiled || cached_keys == nullptr, "only the tuned kernel reads a cache where it lies");
  const Problem problem(ctx, options, q, k, v, /*dense=*/!tiled, cached_keys, cached_values);
  if (tiled) return PrepareTiled(ctx, problem);
  return FloatTypes::Dispatch(dtype, [&]<class T>() -> Kernel { return PlainKernel<T>(ctx, problem); });
}

class Attention final : public OperatorWith<AttentionArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override { return PrepareAttention(ctx, args_); }

  void Axes(AxisContext& ctx) const {
    const int steps = ctx.Input(kQuery).rank() - 2;
    if (ctx.AxisOf(kQuery) != steps) {
      ctx.KeepIf(kMask, [&](int axis) { return axis == 0 && ctx.Input(kMask).rank() == 4; });
      return BySample({kQuery, kKey, kValue, kPastKey, kPastValue, kLengths})(ctx);
    }
    if (ctx.HasInput(kMask) || ctx.HasInput(kPastKey) || ctx.HasInput(kLengths) || ctx.Input(kQuery).fact.outer != 1)
      return;
    const auto is_along_steps = [&](int input) { return ctx.AxisOf(input) == ctx.Input(input).rank() - 2; };
    if (args_.right_window == 0 && is_along_steps(kKey) && is_along_steps(kValue) &&
        ctx.Input(kKey).shape().end()[-2] == ctx.Input(kQuery).shape()[steps]) {
      KeepsEveryInput(ctx);
      ctx.LookBack();
    } else if (!args_.WindowFor(ctx.Preparing(), args_.HeadsOf(ctx.Preparing(), kQuery)).is_bounded()) {
      ctx.Keep(kQuery);
    }
  }

  void Sizes(SizeContext& ctx) const {
    using enum AttentionArgs::Input;
    using enum AttentionArgs::Output;
    const Fact& q = ctx.Input(kQuery);
    const Dim value_size =
        ctx.Input(kValue).rank == 3 ? ctx.Input(kValue).dim(-1) / args_.kv_heads : ctx.Input(kValue).dim(-1);
    ctx.SetShape(kY, ctx.ShapeWith(kQuery, -1, q.rank == 3 ? value_size * args_.q_heads : value_size));
    for (const int output : {kPresentKey, kPresentValue, kScores}) ctx.SetRank(output, 4);
    ctx.SetShape(kPresentKey, ctx.ShapeWith(kPastKey, 2, ctx.Input(kPastKey).dim(2) + ctx.Input(kKey).dim(-2)));
    ctx.SetShape(kPresentValue, ctx.ShapeWith(kPastValue, 2, ctx.Input(kPastValue).dim(2) + ctx.Input(kValue).dim(-2)));
  }

  // Each query meets each key twice: for its score, and for its share of the value.
  static double Cost(const CostContext& ctx) {
    using enum AttentionArgs::Input;
    const int64_t past = ctx.node.inputs[kPastKey] != nullptr ? ctx.Input(kPastKey).end()[-2] : 0;
    return (CostContext::Count(ctx.Input(kQuery)) + CostContext::Count(ctx.Output())) *
           static_cast<double>(past + ctx.Input(kKey).end()[-2]);
  }
};

int64_t WindowSize(const Args& args, std::string_view name) {
  const int64_t size = args.Int(name, -1);
  C2L_CHECK(size >= -1, name, " is ", size, " but must be -1 or more");
  return size < 0 ? KeyWindow::kUnbounded : std::min(size, KeyWindow::kUnbounded);
}

}  // namespace

AttentionArgs::AttentionArgs(const Args& args, bool is_internal)
    : q_heads(args.Int("q_num_heads", 0)),
      kv_heads(args.Int("kv_num_heads", 0)),
      softcap(args.Float("softcap", 0)),
      left_window(WindowSize(args, "left_window_size")),
      right_window(WindowSize(args, "right_window_size")),
      // The plain softmax is float64, and the tuned one is as good as any narrower type.
      wide_softmax(TypeArgument(args, "softmax_precision", kRealTypes) == DType::kFloat64) {
  if (args.Bool("is_causal", false)) right_window = 0;
  if (args.Has("scale")) scale = args.Float("scale");
  const int64_t mode = args.Int("qk_matmul_output_mode", 0);
  C2L_CHECK(mode >= 0 && mode <= 3, "qk_matmul_output_mode is ", mode, " but must be from 0 to 3");
  shown = static_cast<Stage>(mode);
  if (!is_internal) return;
  steps_first = args.Ints("steps_first");
  y_steps_first = args.Bool("y_steps_first", false);
}

Heads AttentionArgs::HeadsOf(const PrepareContext& ctx, Input input) const {
  const bool is_steps_first = std::ranges::count(steps_first, input) > 0;
  return input == kQuery ? Heads::Of(ctx, input, q_heads, "q_num_heads", is_steps_first)
                         : Heads::Of(ctx, input, kv_heads, "kv_num_heads", is_steps_first);
}

Heads AttentionArgs::ResultHeads(const PrepareContext& ctx, const Heads& q, int64_t value_size) const {
  return {q.batch, q.heads, q.steps, value_size, y_steps_first || ctx.Input(kQuery).rank() == 3};
}

simd::Weighting AttentionArgs::WeightingFor(const Heads& q) const {
  return {.scale = ScaleFor<float>(*this, q), .softcap = softcap, .zeros = simd::Weighting::Zeros::kIfAllHidden};
}

// The queries come after the past keys. With a cache that is kept outside, they are its last valid steps.
KeyWindow AttentionArgs::WindowFor(const PrepareContext& ctx, const Heads& q) const {
  if (ctx.HasInput(kPastKey)) return {left_window, right_window, ctx.Input(kPastKey).shape[2]};
  if (ctx.HasInput(kLengths)) return {left_window, right_window, -q.steps, /*follows_length=*/true};
  return {left_window, right_window};
}

Kernel PrepareCachedAttention(PrepareContext& ctx, const AttentionArgs& options, const CachedHeads& keys,
                              const CachedHeads& values) {
  return PrepareAttention(ctx, options, &keys, &values);
}

void RegisterScaledAttention(Registry& registry) {
  const auto add = [&](const char* type, bool is_internal) -> Schema& {
    return registry.Add<Attention>(type, is_internal)
        .Inputs({"Q", "K", "V", "attn_mask?", "past_key?", "past_value?", "nonpad_kv_seqlen?"})
        .Outputs({"Y", "present_key?", "present_value?", "qk_matmul_output?"})
        .WidensHalves(4);
  };
  add("Attention", false)
      .Sizes(SizeRuleOf<Attention>)
      .Axes(RuleOf<Attention>)
      .Cost(Attention::Cost)
      .NeedsOpset(23)
      .NeedsOpset(24, [](const Node& node) { return node.inputs[AttentionArgs::kLengths] != nullptr; })
      .NeedsOpset(25, WithArgument("left_window_size"))
      .NeedsOpset(25, WithArgument("right_window_size"));
  add("StepsFirstAttention", true).Sizes([](SizeContext& ctx) { ctx.SetRank(0, ctx.Input(0).rank); }).Internal();
}

}  // namespace caffe2_lite
