// The three transforms of Winograd's F(4x4, 3x3). A tile of 6x6 input pixels and a 3x3 kernel each become 36 points;
// their pointwise products, summed over channels, become 4x4 output pixels. Channels are contiguous throughout.
#pragma once

#include <array>
#include <cstdint>

#include "operators/simd/gemm.h"

namespace caffe2_lite::simd::winograd {

constexpr int kOutputSide = 4;
constexpr int kInputSide = 6;
constexpr int kPoints = kInputSide * kInputSide;

// In each of these the points lie `point_stride` floats apart.

// Tap t of kernel i is `taps[t * count + i]`.
void TransformKernels(const float* taps, int64_t count, float* points, int64_t point_stride);

// The pixels are in row-major order. One that is padding points at zeros.
void TransformInput(const std::array<const float*, kPoints>& pixels, int64_t channels, float* points,
                    int64_t point_stride);

// The part of a tile that lies inside the output.
struct OutputTile {
  float* y;
  int64_t row_stride;
  int rows;
  int cols;
  Epilogue epilogue;
};
void TransformOutput(const float* points, int64_t point_stride, int64_t channels, const OutputTile& tile);

}  // namespace caffe2_lite::simd::winograd
