#pragma once

#include <cstdint>
#include <span>

#include "operators/simd/gemm.h"

namespace caffe2_lite::simd {

// Consecutive output pixels of a depthwise convolution with channels last, all of whose windows have the same taps
// inside the input. Offsets and steps are in floats.
struct DepthwisePixels {
  // A row of a window: where its first tap is in `x` and in `w`.
  struct Row {
    int64_t x;
    int64_t w;
  };

  const float* x;  // Of the first pixel.
  const float* w;  // [tap, channel].
  std::span<const Row> rows;
  int64_t taps_per_row;
  int64_t tap_step;
  int64_t pixel_step;
  int64_t channels;
  int64_t count;
  float* y;
  Epilogue epilogue;
};

void Depthwise(const DepthwisePixels& pixels);

}  // namespace caffe2_lite::simd
