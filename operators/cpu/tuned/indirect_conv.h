#pragma once

#include <cstdint>
#include <memory>

#include "operators/cpu/tuned/input_windows.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/nn/conv.h"

namespace caffe2_lite {

// Any convolution with constant weights, as a product whose rows are windows of the input.
class IndirectConv {
 public:
  IndirectConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

  // The whole of it, from the operator's X.
  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const;

  const InputWindows& windows() const { return windows_; }
  simd::PackedMatrix Weights(int64_t group) const { return (*weights_)[group]; }

 private:
  ConvShape shape_;
  std::shared_ptr<const simd::PackedMatrices> weights_;
  InputWindows windows_;
};

}  // namespace caffe2_lite
