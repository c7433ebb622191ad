#include "operators/quantized/integer_layer_epilogue.h"

#include <utility>

#include "caffe2_lite/graph/graph.h"
#include "operators/common/strided_copy.h"
#include "operators/quantized/quantization_args.h"
#include "operators/quantized/quantizer.h"

namespace caffe2_lite {
namespace {

using simd::IntegerOutput;

// A constant input's element for each channel, times `factor` and over `divisor`. Empty if it was left out.
std::vector<float> PerChannel(const Tensor* input, int64_t channels, float factor, float divisor) {
  if (input == nullptr) return {};
  const std::span<const float> values = input->values<float>();
  std::vector<float> result(channels);
  for (int64_t c = 0; c < channels; ++c) result[c] = factor * values[values.size() > 1 ? c : 0] / divisor;
  return result;
}

// The same bytes, where what they stand for is counted in steps of `unit`.
Quantization InStepsOf(Quantization quantization, const Quantization& unit) {
  quantization.scale /= unit.scale;
  return quantization;
}

}  // namespace

IntegerLayerEpilogue::IntegerLayerEpilogue(const Args& args)
    : activation_(LayerEpilogue(args).activation()),
      y_(FindQuantization(args, "y")),
      z_(FindQuantization(args, "z")),
      addend_(FindQuantization(args, "addend")) {}

DType IntegerLayerEpilogue::ResultType(const Node& node) const {
  if (node.inputs[kWScale] == nullptr) return DType::kInt32;
  return y_ ? TypeOf(*y_) : DType::kFloat32;
}

IntegerLayerEpilogue::EpilogueOfRun IntegerLayerEpilogue::PrepareEpilogue(const PrepareContext& ctx,
                                                                          int64_t channels) const {
  if (ctx.HasInput(kXZeroPoint)) ctx.InputLike(kXZeroPoint, kX);
  if (ctx.HasInput(kXScale)) ctx.Input(kXScale, {DType::kFloat32});
  C2L_CHECK(!ctx.HasInput(kBias) || ctx.Input(kBias, {DType::kFloat32}).shape == Shape{channels}, "B must have shape ",
            Shape{channels});

  simd::IntegerEpilogue fixed = {.stride = channels, .activation = activation_};
  if (ctx.HasInput(kWScale)) fixed.output = y_ ? IntegerOutput::kBytes : IntegerOutput::kFloats;
  if (y_) fixed.requantization.result = *y_;
  if (y_ && z_) fixed.requantization.residual = InStepsOf(*z_, *y_);
  if (y_ && addend_) fixed.requantization.addend = InStepsOf(*addend_, *y_);

  // In QLinearConv's order: x_scale * w_scale / y_scale.
  const Tensor* x_scale = ctx.Constant(kXScale);
  const float unit = addend_ ? addend_->scale : y_ ? y_->scale : 1;
  return [fixed, flip = SignFlip(ctx.Input(kX).dtype == DType::kInt8), scale_varies = ctx.HasInput(kXScale) && !x_scale,
          scales = PerChannel(ctx.Constant(kWScale), channels, x_scale != nullptr ? *x_scale->data<float>() : 1, unit),
          bias = PerChannel(y_ ? ctx.Constant(kBias) : nullptr, channels, 1, unit)](const RunContext& run) {
    simd::IntegerEpilogue epilogue = fixed;
    epilogue.y = run.Out(0);
    epilogue.zero_point = (run.In(kXZeroPoint) != nullptr ? *run.In<uint8_t>(kXZeroPoint) : 0) ^ flip;
    epilogue.offsets = run.In<int32_t>(kOffsets);
    epilogue.scales = scales.data();
    epilogue.bias = bias.empty() ? run.In<float>(kBias) : bias.data();
    if (scale_varies) epilogue.scale = *run.In<float>(kXScale);
    epilogue.residual = run.In(kResidual);
    return epilogue;
  };
}

Kernel IntegerLayerEpilogue::Prepare(PrepareContext& ctx, const Shape& shape, Product product) const {
  const bool has_residual = ctx.HasInput(kResidual);
  const Shape& residual = has_residual ? ctx.Input(kResidual, {z_ ? TypeOf(*z_) : DType::kFloat32}).shape : shape;
  const DType dtype = y_ ? TypeOf(*y_) : ctx.HasInput(kWScale) ? DType::kFloat32 : DType::kInt32;
  ctx.SetOutput(0, dtype, BroadcastShapes(shape, residual));
  EpilogueOfRun epilogue_of = PrepareEpilogue(ctx, shape.back());
  const int64_t size = ctx.Output(0).size();
  if (NumElements(shape) != size || NumElements(residual) != size) {
    return PrepareBroadcast(ctx, shape, std::move(product), std::move(epilogue_of));
  }
  if (has_residual) ctx.AllowInPlace(kResidual);
  return [product = std::move(product), epilogue_of = std::move(epilogue_of)](const RunContext& run) {
    product(run, epilogue_of(run));
  };
}

// The product stops at floats. They and Z are stretched to Y's shape, and the rest of the epilogue is a pass of its
// own.
Kernel IntegerLayerEpilogue::PrepareBroadcast(PrepareContext& ctx, const Shape& shape, Product product,
                                              EpilogueOfRun epilogue_of) {
  const TensorInfo& z = ctx.Input(kResidual);
  const Shape& whole = ctx.Output(0).shape;
  const int64_t size = NumElements(whole);
  return [size, product = std::move(product), epilogue_of = std::move(epilogue_of),
          stretch_product = StridedCopy(DType::kFloat32, whole, {BroadcastStrides(shape, whole)}),
          stretch_residual = StridedCopy(z.dtype, whole, {BroadcastStrides(z.shape, whole)}),
          product_at = ctx.ReserveScratch<float>(NumElements(shape)), values_at = ctx.ReserveScratch<float>(size),
          residual_at = ctx.ReserveScratch<float>(size)](const RunContext& run) {
    simd::IntegerEpilogue rest = epilogue_of(run);
    simd::IntegerEpilogue first = rest;
    first.output = IntegerOutput::kFloats;
    first.y = run.Scratch<float>(product_at);
    first.residual = nullptr;
    first.activation = {};
    product(run, first);
    stretch_product(first.y, run.Scratch<float>(values_at), run.threads);
    stretch_residual(rest.residual, run.Scratch<float>(residual_at), run.threads);
    rest.residual = run.Scratch<float>(residual_at);
    simd::Finish(rest, run.Scratch<float>(values_at), size);
  };
}

}  // namespace caffe2_lite
