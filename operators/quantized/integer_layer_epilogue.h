#pragma once

#include <functional>
#include <optional>

#include "caffe2_lite/operator/operator.h"
#include "operators/cpu/simd/integer_epilogue.h"
#include "operators/cpu/tuned/layer_epilogue.h"

namespace caffe2_lite {

// What follows the sums S of (X - x_zero_point) * (W - w_zero_point) in an IntegerFC or an IntegerConv.
//
//   without w_scale:             Y = S, as int32
//   with it:                     Y = activation((S + offsets) * x_scale * w_scale + B + Z), as in a LayerEpilogue
//   with the Quantization "y":   Y is that, quantised. There is no activation, and Z is bytes with the Quantization "z"
//   with "addend" too:           all but Z is first rounded to that Quantization
//
// X, Z and X's two parameters, which are scalars, may change from run to run. So may B, unless Y is quantised. W's
// parameters have one element, or one for each output channel.
class IntegerLayerEpilogue {
 public:
  enum Input : uint8_t { kX, kW, kBias, kResidual, kXZeroPoint, kWZeroPoint, kXScale, kWScale, kOffsets };
  static_assert(kBias == LayerEpilogue::kBias && kResidual == LayerEpilogue::kResidual);

  using Product = std::function<void(const RunContext& run, const simd::IntegerEpilogue& epilogue)>;

  explicit IntegerLayerEpilogue(const Args& args);

  DType ResultType(const Node& node) const;

  // Sets the output, given the shape of the product, whose last axis has the channels. Z may be of any shape that
  // broadcasts with it.
  Kernel Prepare(PrepareContext& ctx, const Shape& shape, Product product) const;

 private:
  using EpilogueOfRun = std::function<simd::IntegerEpilogue(const RunContext& run)>;

  EpilogueOfRun PrepareEpilogue(const PrepareContext& ctx, int64_t channels) const;
  static Kernel PrepareBroadcast(PrepareContext& ctx, const Shape& shape, Product product, EpilogueOfRun epilogue_of);

  Activation activation_;
  std::optional<Quantization> y_;
  std::optional<Quantization> z_;
  std::optional<Quantization> addend_;
};

}  // namespace caffe2_lite
