// Making each output from a few weighted inputs, as Resize, GridSample and RoiAlign do.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// A position that reads as zero.
constexpr int32_t kNowhere = -1;
// The tables of taps are read in whole vectors, so they are padded to a multiple of this many points.
constexpr int64_t kTapPadding = 16;

enum class Blend : uint8_t {
  kSum,   // Of the products, in order, each of which is rounded first.
  kMax,   // Of the products that are not NaN.
  kCopy,  // Of the bits of the one tap, whose weight is not read.
};

// Tap t of point i is at [t * stride + i] in both tables.
struct Taps {
  // So many points, from the one with this number on.
  Taps Some(int64_t first, int64_t count) const {
    return {positions + first, weights + first, count, per_point, stride, blend};
  }

  const int32_t* positions;
  const float* weights;
  int64_t points;
  int64_t per_point;
  int64_t stride;
  Blend blend = Blend::kSum;
};

// Positions are columns of `x`, which has `rows` rows of `length`. Writes y[row * y_stride + point].
void BlendColumns(const Taps& taps, const float* x, int64_t rows, int64_t length, float* y, int64_t y_stride);

template <class T>
struct Rows {
  const T* data;
  int64_t length;
  int64_t stride;
  int64_t first = 0;         // The position of the row at `data`.
  const T* zeros = nullptr;  // A row of them, if any tap is kNowhere.
};

// Positions are rows of `x`. Writes a row for each point, end to end. The bits are those that BlendColumns would give.
void BlendRows(const Taps& taps, const Rows<float>& x, float* y);
// Only for Blend::kSum, and rows of at least kTapPadding.
void BlendRows(const Taps& taps, const Rows<uint8_t>& x, float* y);

// Gives the bits of BlendRows by `down` and then BlendColumns by `across`, where each is a sum of two taps that are
// somewhere. It reads only the four elements that each result needs, which is quicker where a row shrinks to under
// half.
void ShrinkBilinear(const Taps& down, const Taps& across, const float* x, int64_t length, float* y);

// Writes each of the `length` elements of so many rows twice. The rows are at these offsets. Bits are only moved.
// An element has `width` bytes: 1, 2 or 4.
void DoubleColumns(int64_t width, const void* x, const int64_t* from, void* y, const int64_t* to, int64_t rows,
                   int64_t length);

// One axis of an image that is read between its pixels.
struct SampledAxis {
  enum class Interpolation : uint8_t { kLinear, kNearest, kCubic };
  // What lies outside the image. A mirror stands at the outer edge of the last pixel, or at its centre.
  enum class Padding : uint8_t { kZeros, kBorder, kMirrorAtEdge, kMirrorAtCentre };

  // No coordinate may be farther from 0, so that float32 computes positions exactly.
  static constexpr float kFarthest = 0x1p22F;
  static constexpr int64_t kLargestSize = 1 << 20;

  int64_t taps() const {
    return interpolation == Interpolation::kCubic ? 4 : interpolation == Interpolation::kLinear ? 2 : 1;
  }

  int64_t size;  // At least 1.
  Interpolation interpolation;
  Padding padding;
};

// Turns each of the `per_point` taps that the axes before this one have left in the tables into `axis.taps()`, whose
// positions are row-major. `points` and `stride` are multiples of kTapPadding.
void SpreadTaps(const SampledAxis& axis, const float* coordinates, int64_t points, int64_t per_point, int64_t stride,
                int32_t* positions, float* weights);

}  // namespace caffe2_lite::simd
