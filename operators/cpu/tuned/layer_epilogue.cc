#include "operators/cpu/tuned/layer_epilogue.h"

#include <utility>

#include "caffe2_lite/graph/size_rule.h"
#include "operators/common/arithmetic.h"

namespace caffe2_lite {

LayerEpilogue::LayerEpilogue(const Args& args)
    : activation_{static_cast<Activation::Kind>(args.Int("activation", 0)), args.Float("alpha", 0),
                  args.Float("beta", 0)} {}

bool LayerEpilogue::HasActivation(const Args& args) { return args.Has("activation"); }

Args LayerEpilogue::WithActivation(Args args, const Activation& activation) {
  args.Set("activation", static_cast<int64_t>(activation.kind));
  args.Set("alpha", activation.alpha);
  args.Set("beta", activation.beta);
  return args;
}

SizeRule LayerEpilogue::Sizes(SizeRule product) {
  return [product = std::move(product)](SizeContext& ctx) {
    const std::optional<Dims> residual = ctx.HasInput(kResidual) ? ctx.ShapeOf(kResidual) : Dims();
    if (!residual) return;
    product(ctx);
    if (const std::optional<Dims> shape = ctx.Output(0).shape()) ctx.SetShape(0, BroadcastDims(*shape, *residual));
  };
}

Kernel LayerEpilogue::Prepare(PrepareContext& ctx, const Shape& shape, Product product) const {
  const Shape& residual = ctx.HasInput(kResidual) ? ctx.InputLike(kResidual, 0).shape : shape;
  ctx.SetOutput(0, DType::kFloat32, BroadcastShapes(shape, residual));
  const int64_t size = ctx.Output(0).size();
  if (NumElements(shape) == size && NumElements(residual) == size) {
    if (ctx.HasInput(kResidual)) ctx.AllowInPlace(kResidual);
    return [this, product = std::move(product)](const RunContext& run) {
      product(run, {run.In<float>(kBias), run.In<float>(kResidual), activation_}, run.Out<float>(0));
    };
  }
  return [this, size, product = std::move(product), add = PrepareFloatAdd(shape, residual, ctx.tuned()),
          scratch = ctx.ReserveScratch<float>(NumElements(shape))](const RunContext& run) {
    product(run, {run.In<float>(kBias)}, run.Scratch<float>(scratch));
    add({run.Scratch<float>(scratch), run.In(kResidual)}, run.Out(0), run.threads);
    simd::Activate(activation_, run.Out<float>(0), run.Out<float>(0), size);
  };
}

const Tensor& ConstantWeights(PrepareContext& ctx, int index) {
  ctx.Input(0, {DType::kFloat32});
  C2L_CHECK(ctx.Constant(index) != nullptr, "W must be constant");
  ctx.Absorb(index);
  return *ctx.Constant(index);
}

}  // namespace caffe2_lite
