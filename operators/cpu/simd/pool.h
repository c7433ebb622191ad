// Pooling where channels are last.
#pragma once

#include <cstdint>
#include <span>

namespace caffe2_lite::simd {

// The taps of a window that lie along the last axis.
struct WindowRow {
  int64_t offset;  // In pixels, of the line of the input that they read.
  int64_t tap;     // The first one's number in the window.
};

// Consecutive output pixels, all of whose windows have the same taps inside the input. Steps are in floats.
struct PixelSpan {
  const float* x;  // Where the first pixel's first such tap would be in the input's first line.
  std::span<const WindowRow> rows;
  int64_t taps_per_row;
  int64_t tap_step;
  int64_t pixel_step;
  int64_t channels;
  int64_t count;
  float* y;
};

// A NaN wins.
void MaxPool(const PixelSpan& pixels);

// Each window's sum, times `scale`.
void SumPool(const PixelSpan& pixels, float scale);

}  // namespace caffe2_lite::simd
