// The three transforms of Winograd's F(4x4, 3x3). A tile of 6x6 input pixels and a 3x3 kernel each become 36 points;
// their pointwise products, summed over channels, become 4x4 output pixels. Channels are contiguous throughout.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite::simd::winograd {

constexpr int kOutputSide = 4;
constexpr int kKernelSide = 3;
constexpr int64_t kTaps = kKernelSide * kKernelSide;
constexpr int kInputSide = 6;
constexpr int kPoints = kInputSide * kInputSide;

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. With a and b nearly reciprocal, their powers stay
// closer to 1 than those of the textbook's 1 and 2, and so does the rounding error. All the powers are exact.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;

// The points of a kernel's line are divided by these.
constexpr float kDivisors[] = {kA2 * kB2,           2 * kA2*(kA2 - kB2), 2 * kA2*(kA2 - kB2),
                               2 * kB2*(kB2 - kA2), 2 * kB2*(kB2 - kA2), 1};

constexpr int64_t kChannelBlock = 16;

// The floats from one point to the next, and from one block of a point's channels to the next.
struct Strides {
  int64_t point;
  int64_t block = kChannelBlock;
};

// Tap t of kernel i is `taps[t * count + i]`.
void TransformKernels(const float* taps, int64_t count, float* points, int64_t point_stride);

// In row-major order. One that is padding points at zeros.
using Pixels = std::array<const float*, kPoints>;
// A bit for each output of a tile, in row-major order.
using OutputSet = uint16_t;

constexpr OutputSet FirstOutputs(int rows, int cols) {
  constexpr unsigned kFirstColumn = 0x1111;
  return static_cast<OutputSet>(kFirstColumn * ((1U << cols) - 1) & ((1U << rows * kOutputSide) - 1));
}

void TransformInput(const Pixels& pixels, int64_t channels, float* points, Strides strides);

// The part of a tile that lies inside the output.
struct OutputTile {
  float* y;
  int64_t row_stride;
  int64_t pixel_stride;
  int rows;
  int cols;
  OutputSet skipped;
  Epilogue epilogue;
};
void TransformOutput(const float* points, int64_t point_stride, int64_t channels, const OutputTile& tile);

// The rounding error that every output of a tile gets is in proportion to the 2-norm of the whole tile, which is
// commonly twice that of a window. A window is faint if the tile's is more than this many times its own.
// Then an outlier costs its neighbours at most three times the usual error, and a photograph has few faint windows.
constexpr float kFaintness = 5;

// Those of the first `rows` by `cols` outputs whose windows are faint, with each channel multiplied by its scale. All
// are, if the tile's norm is not finite or too near zero to be trusted.
OutputSet FindFaint(const Pixels& pixels, std::span<const float> scales, int rows, int cols);

// A bit for each pixel that is not all zeros.
uint64_t FindNonZero(const Pixels& pixels, int64_t channels);

// The result of a window of zeros.
void FinishZeros(const Epilogue& epilogue, float* y, int64_t channels);

// Gives each of `count` filters, as [tap, filter], the sum of its taps' magnitudes. Returns the sum of those.
float SumMagnitudes(const float* filters, int64_t taps, int64_t count, float* sums);

}  // namespace caffe2_lite::simd::winograd
