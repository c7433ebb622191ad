#include "operators/cpu/tuned/attention.h"

#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/tuned/views.h"

namespace caffe2_lite {
namespace {

using enum FusedAttentionArgs::Input;

int64_t Rows(const Shape& shape) { return shape.end()[-2]; }
ShapeView Batch(const Shape& shape) { return ShapeView(shape).first(shape.size() - 2); }

Shape Joined(ShapeView batch, int64_t rows, int64_t cols) {
  Shape shape(batch.begin(), batch.end());
  shape.insert(shape.end(), {rows, cols});
  return shape;
}

// The operands' layouts can be cut at every axis, so no view of them fails.
StridedLayout Certain(std::optional<StridedLayout> layout) {
  C2L_CHECK(layout, "an operand's axes are not evenly spaced");
  return *std::move(layout);
}

class Attention final : public OperatorWith<FusedAttentionArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    for (const int i : {kQuery, kKey, kValue}) ctx.Input(i, {DType::kFloat32});
    if (ctx.HasInput(kMask)) ctx.InputLike(kMask, kQuery);
    const FusedAttentionArgs::Problem problem = args_.Resolve(ctx);
    ctx.SetOutput(0, DType::kFloat32, problem.output);
    if (!problem.layouts) return {};
    return [attend = TiledAttention(ctx, *problem.layouts, problem.weighting)](const RunContext& run) {
      attend(run, {run.In<float>(kQuery), run.In<float>(kKey), run.In<float>(kValue), run.Out<float>(0),
                   run.In<float>(kMask)});
    };
  }
};

}  // namespace

FusedAttentionArgs::FusedAttentionArgs(const Args& args)
    : perms_{args.Ints("q_perm"), args.Ints("k_perm"), args.Ints("v_perm")}, y_perm_(args.Ints("y_perm")) {
  weighting_.scale = args.Float("scale", 1);
  weighting_.fill = args.Float("fill", weighting_.fill);
  if (args.Bool("nan_to_zero", false)) weighting_.zeros = simd::Weighting::Zeros::kAlways;
}

FusedAttentionArgs::Problem FusedAttentionArgs::Resolve(const PrepareContext& ctx) const {
  simd::Weighting weighting = weighting_;
  const auto operand = [&](int i) {
    const ResolvedView view = ResolvedView::Of(ctx, kFirstLayout + i, i);
    weighting.scale *= view.factor;
    return Certain(view.layout.Transposed(perms_[i]));
  };
  const StridedLayout q = operand(kQuery);
  const StridedLayout k = operand(kKey);
  const StridedLayout v = operand(kValue);
  const Shape mask = ctx.HasInput(kMask) ? ctx.Input(kMask).shape : Shape{};
  const int64_t size = q.shape().back();
  C2L_CHECK(size == k.shape().back(), "the queries have size ", size, " but the keys ", k.shape().back());
  const Shape scores = BroadcastShapes(
      Joined(BroadcastShapes(Batch(q.shape()), Batch(k.shape())), Rows(q.shape()), Rows(k.shape())), mask);
  const int64_t keys = scores.back();
  C2L_CHECK(keys == Rows(v.shape()), "the scores have ", keys, " columns but V has ", Rows(v.shape()), " rows");

  const Shape batch = BroadcastShapes(Batch(scores), Batch(v.shape()));
  const Shape y = Joined(batch, Rows(scores), v.shape().back());
  Problem problem = {y_perm_.empty() ? y : Permute(y, y_perm_), weighting};
  if (NumElements(y) == 0) return problem;
  const StridedLayout stored(problem.output);
  problem.layouts =
      TiledAttention::Layouts{.q = Certain(q.Expanded(Joined(batch, Rows(scores), size))),
                              .k = Certain(k.Expanded(Joined(batch, keys, size))),
                              .v = Certain(v.Expanded(Joined(batch, keys, y.back()))),
                              .y = y_perm_.empty() ? stored : Certain(stored.Transposed(InversePermutation(y_perm_))),
                              .mask = mask,
                              .limits = {}};
  return problem;
}

void RegisterFusedAttention(Registry& registry) {
  registry.Add<Attention>("FusedAttention")
      .Inputs({"Q", "K", "V", "mask?", "q_layout?", "k_layout?", "v_layout?"})
      .ReadsValues({kFirstLayout + kQuery, kFirstLayout + kKey, kFirstLayout + kValue})
      .WidensHalves()
      .Internal()
      .Sizes(NoSizes);
}

}  // namespace caffe2_lite
