// The Attention operator, and the attention that a rewrite finds.
#include "operators/cuda/kernels/attention.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "operators/cpu/tuned/attention.h"
#include "operators/cuda/operators/views.h"
#include "operators/nn/attention.h"

namespace caffe2_lite::cuda {
namespace {

constexpr uint32_t kMaxTileQueries = 16;
constexpr uint32_t kMaxTileKeys = 64;

Attend::Matrices MatricesOf(const StridedLayout& layout) {
  const auto rank = static_cast<int>(layout.shape().size());
  const std::optional<Shape> strides = layout.LastStrides(2);
  std::optional<StridedLayout> starts = layout.Sliced(rank - 1, 0, 1);
  if (starts) starts = starts->Sliced(rank - 2, 0, 1);
  Require(strides && starts, "an operand's axes are not evenly spaced");
  return {IndexerOf(*starts), static_cast<int32_t>((*strides)[0]), static_cast<int32_t>((*strides)[1])};
}

Attend Describe(const PrepareContext& ctx, const TiledAttention::Layouts& layouts, const simd::Weighting& weighting) {
  constexpr int kMask = 3;
  const Shape& y = layouts.y.shape();
  Attend kernel = {};
  kernel.dtype = RequireType(ctx.Output(0).dtype, kFloats);
  for (const int i : {0, 1, 2}) RequireType(ctx.Input(i).dtype, {kernel.dtype});
  Require(NumElements(layouts.k.shape()) > 0 && NumElements(y) > 0, "an input is empty");
  kernel.heads = CountOf(NumElements(ShapeView(y).first(y.size() - 2)));
  kernel.queries = CountOf(y.end()[-2]);
  kernel.keys = CountOf(layouts.k.shape().end()[-2]);
  kernel.size = CountOf(layouts.k.shape().back());
  kernel.value_size = CountOf(y.back());
  kernel.q = MatricesOf(layouts.q);
  kernel.k = MatricesOf(layouts.k);
  kernel.v = MatricesOf(layouts.v);
  kernel.y = MatricesOf(layouts.y);
  kernel.weighting = weighting;
  if (ctx.HasInput(kMask)) {
    Shape scores = y;
    scores.back() = kernel.keys;
    kernel.mask_type = RequireType(ctx.Input(kMask).dtype, kFloats | kIntegers);
    kernel.mask = MatricesOf(StridedLayout::WithStrides(scores, BroadcastStrides(layouts.mask, scores)));
  }

  // With one query and one key, a tile holds each size twice.
  Require(2 * (int64_t{kernel.size} + kernel.value_size + 4) <= kMaxSharedFloats, "a head is too large");
  kernel.tile_queries = std::min(kernel.queries, kMaxTileQueries);
  kernel.tile_keys = std::min(kernel.keys, kMaxTileKeys);
  while (Attend::Tiles(kernel).end > kMaxSharedFloats) {
    (kernel.tile_keys >= kernel.tile_queries ? kernel.tile_keys : kernel.tile_queries) /= 2;
  }
  return kernel;
}

Kernel PrepareFused(const Request& request) {
  const FusedAttentionArgs::Problem problem = request.args<FusedAttentionArgs>().Resolve(request.ctx);
  return [kernel = Describe(request.ctx, *problem.layouts, problem.weighting)](const RunContext& run) {
    Launch(run, kernel, {run.In(0), run.In(1), run.In(2), run.In(3), nullptr, run.Out(0)});
  };
}

using Input = AttentionArgs::Input;
using Output = AttentionArgs::Output;

// The past and the new keys, or values, as one tensor. Without a past that may be the new ones where they lie.
class Cache {
 public:
  Cache(PrepareContext& ctx, const Heads& fresh, Input input, Input past, Output present)
      : input_(input), past_(past), present_(present), heads_(fresh) {
    const int64_t past_steps = ctx.HasInput(past) ? ctx.Input(past).shape[2] : 0;
    if (past_steps == 0) ctx.Absorb(past);
    if (past_steps == 0 && !ctx.HasOutput(present)) return;
    const DType dtype = ctx.Input(input).dtype;
    heads_ = {fresh.batch, fresh.heads, past_steps + fresh.steps, fresh.size, false};
    const Shape strides = heads_.Strides();
    const Shape before = {fresh.batch, fresh.heads, past_steps, fresh.size};
    if (past_steps > 0) RequireType(ctx.Input(past).dtype, {dtype});
    copy_past_ = CopyBetween(dtype, before, {StridesOf(before)}, {strides});
    copy_fresh_ = CopyBetween(dtype, fresh.UnpackedShape(), {fresh.Strides()}, {strides, past_steps * fresh.size});
    const int64_t bytes = CountOf(NumElements(heads_.UnpackedShape())) * static_cast<int64_t>(DTypeSize(dtype));
    if (!ctx.HasOutput(present)) scratch_ = ctx.ReserveScratch<std::byte>(bytes);
  }

  const Heads& heads() const { return heads_; }

  const void* Join(const RunContext& run) const {
    if (!copy_fresh_) return run.In(input_);
    void* const joined = scratch_ ? run.Scratch<void>(*scratch_) : run.Out(present_);
    Launch(run, *copy_past_, {run.In(past_), joined});
    Launch(run, *copy_fresh_, {run.In(input_), joined});
    return joined;
  }

 private:
  Input input_;
  Input past_;
  Output present_;
  Heads heads_;
  std::optional<size_t> scratch_;
  std::optional<CopyView> copy_past_;
  std::optional<CopyView> copy_fresh_;
};

Kernel PrepareAttention(const Request& request) {
  PrepareContext& ctx = request.ctx;
  const auto& args = request.args<AttentionArgs>();
  Require(!ctx.HasOutput(Output::kScores) && !args.wide_softmax, "the scores are wanted, or a float64 softmax");
  const Heads q = args.HeadsOf(ctx, Input::kQuery);
  const Cache keys(ctx, args.HeadsOf(ctx, Input::kKey), Input::kKey, Input::kPastKey, Output::kPresentKey);
  const Cache values(ctx, args.HeadsOf(ctx, Input::kValue), Input::kValue, Input::kPastValue, Output::kPresentValue);

  // The mask hides the keys beyond its last axis, unless that has size 1.
  const Shape mask = ctx.HasInput(Input::kMask) ? ctx.Input(Input::kMask).shape : Shape{};
  const int64_t stored = keys.heads().steps;
  const int64_t visible = mask.empty() || mask.back() == 1 ? stored : std::min(stored, mask.back());
  const Heads y = args.ResultHeads(ctx, q, values.heads().size);
  Attend kernel = Describe(ctx,
                           {q.Layout(q.heads, q.steps),
                            keys.heads().Layout(q.heads, visible),
                            values.heads().Layout(q.heads, visible),
                            y.Layout(q.heads, q.steps),
                            mask,
                            {}},
                           args.WeightingFor(q));
  kernel.window = args.WindowFor(ctx, q);
  kernel.stored_keys = CountOf(stored);
  kernel.heads_per_sample = CountOf(q.heads);
  return [=](const RunContext& run) {
    Launch(run, kernel,
           {run.In(Input::kQuery), keys.Join(run), values.Join(run), run.In(Input::kMask), run.In(Input::kLengths),
            run.Out(Output::kY)});
  };
}

}  // namespace

void AddAttention(KernelTable& table) {
  table["Attention"] = PrepareAttention;
  table["FusedAttention"] = PrepareFused;
  table["StepsFirstAttention"] = PrepareAttention;
}

}  // namespace caffe2_lite::cuda
