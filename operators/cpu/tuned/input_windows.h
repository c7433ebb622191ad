#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "operators/cpu/simd/gemm.h"
#include "operators/nn/conv.h"
#include "operators/nn/padded_images.h"

namespace caffe2_lite {

// The windows of a channels-last convolution, as the rows of a product's left operand.
class InputWindows {
 public:
  InputWindows(PrepareContext& ctx, const ConvShape& shape);

  // Of each row. The taps along the last axis are one run if nothing lies between their channels.
  static int64_t RunsOf(const ConvShape& shape);

  // The operator's X or, if there is padding, a copy that has it, so that all windows are alike.
  const float* Padded(const RunContext& run) const;
  // Those of `count` output pixels. `x` is one group's first channel in such an input.
  simd::LeftMatrix Rows(const float* x, int64_t first, int64_t count) const;

 private:
  PaddedImages images_;
  int64_t channels_;
  size_t scratch_;
  std::vector<int64_t> starts_;  // Empty if the windows are just the input's pixels.
  std::vector<int64_t> runs_;
};

}  // namespace caffe2_lite
