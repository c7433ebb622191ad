// Windows that slide over each channel on its own, where channels are last: depthwise convolution and pooling.
#pragma once

#include <cstdint>
#include <span>

#include "operators/simd/gemm.h"

namespace caffe2_lite::simd {

// Consecutive output pixels, all of whose windows have the same taps inside the input. Steps are in floats.
struct PixelSpan {
  // The taps of a window that lie along the last axis.
  struct Row {
    int64_t offset;  // Of its first tap's pixel, from `x`.
    int64_t tap;     // Its first tap's number in the window, less `first_tap`.
  };

  const float* x;  // Of the first pixel.
  std::span<const Row> rows;
  int64_t first_tap;
  int64_t taps_per_row;
  int64_t tap_step;
  int64_t pixel_step;
  int64_t channels;
  int64_t count;
  float* y;
};

// `weights` is [tap, channel].
void Depthwise(const PixelSpan& pixels, const float* weights, const Epilogue& epilogue);

// A NaN wins.
void MaxPool(const PixelSpan& pixels);

// Each window's sum, times `scale`.
void SumPool(const PixelSpan& pixels, float scale);

}  // namespace caffe2_lite::simd
