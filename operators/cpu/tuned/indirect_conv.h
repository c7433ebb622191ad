#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/nn/conv.h"

namespace caffe2_lite {

// Any convolution with constant weights, as a product whose rows are windows of the input.
class IndirectConv {
 public:
  IndirectConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

  // The whole of it, from the operator's X.
  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const;

  // The operator's X or, if there is padding, a copy that has it, so that all windows are alike.
  const float* PaddedInput(const RunContext& run) const;
  // The operands for `count` output pixels. `x` is one group's first channel in such an input.
  simd::LeftMatrix Windows(const float* x, int64_t first, int64_t count) const;
  simd::PackedMatrix Weights(int64_t group) const { return (*weights_)[group]; }

 private:
  ConvShape shape_;
  std::shared_ptr<const simd::PackedMatrices> weights_;
  // For each line of the padded copy, the offset of its line in X, or -1 if it is all padding. Empty if there is no
  // copy.
  std::vector<int64_t> padded_lines_;
  size_t scratch_ = 0;
  std::vector<int64_t> starts_;  // Of each output pixel's window. Empty if these are just the input's pixels.
  std::vector<int64_t> runs_ = {0};
};

}  // namespace caffe2_lite
