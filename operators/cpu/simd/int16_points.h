// Winograd's products in int16. The transforms stay in float32. Each point of each transformed pixel is rounded while
// it is in the L1 cache, under a scale of its own, so the error of a tile stays in proportion to that tile's norm.
#pragma once

#include <cstdint>
#include <span>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/cache_lines.h"
#include "operators/cpu/simd/rounded_filters.h"
#include "operators/cpu/simd/winograd.h"

namespace caffe2_lite::simd::winograd {

// Whether the instruction set has int16 products. The rest of this file is for one that does.
bool MultipliesInt16();

// The rounded points of a block of transformed pixels, as cells [point, segment, pixel]. A cell has the words of a
// segment, and then their scale. A whole tile of F(4x4, 3x3) counts as one pixel.
class RoundedPoints {
 public:
  // The memory for so many pixels. It is a whole number of cache lines.
  static int64_t Floats(const RoundedFilters& filters, int64_t pixels) {
    return CheckedMul(filters.points() * filters.segments, SegmentStride(filters, pixels));
  }

  RoundedPoints(const RoundedFilters& filters, int64_t pixels, float* memory)
      : filters_(&filters),
        pixel_stride_(PixelStride(filters)),
        segment_stride_(SegmentStride(filters, pixels)),
        point_stride_(filters.segments * segment_stride_),
        words_(reinterpret_cast<int32_t*>(memory)) {}

  const RoundedFilters& filters() const { return *filters_; }
  int64_t pixel_stride() const { return pixel_stride_; }
  int64_t point_stride() const { return point_stride_; }
  int32_t* Cell(int64_t point, int64_t segment, int64_t pixel) const {
    return words_ + point * point_stride_ + segment * segment_stride_ + pixel * pixel_stride_;
  }

  // Not if one of its 2-norms is not finite. Its products then have no meaning.
  bool IsUsable(int64_t pixel) const;

 private:
  // The words are written in whole vectors.
  static int64_t PixelStride(const RoundedFilters& filters) {
    return RoundUp(filters.segment_words, kChannelBlock) + 1;
  }
  static int64_t SegmentStride(const RoundedFilters& filters, int64_t pixels) {
    return StaggeredStride(CheckedMul(pixels, PixelStride(filters)));
  }

  const RoundedFilters* filters_;
  int64_t pixel_stride_;
  int64_t segment_stride_;
  int64_t point_stride_;
  int32_t* words_;
};

// One segment of all the points of a few neighbouring pixels, in float32.
struct FloatPoints {
  // Of all points together.
  static constexpr int64_t kMaxPixels = 128;

  const float* data;
  int64_t point_stride;
  int64_t pixel_stride;
  int64_t pixels;
  int64_t segment;
};

// Rounds them into the pixels from `first` on. Returns whether all of those are usable.
bool Round(const FloatPoints& from, const RoundedPoints& to, int64_t first);

// TransformInput and Round, for one tile of F(4x4, 3x3).
bool TransformAndRound(const Pixels& pixels, const RoundedPoints& to, int64_t tile);

// One point times one strip of its filters. Run r of row i is pixel `starts[i] + runs[r]`.
struct RoundedProduct {
  const RoundedPoints& points;
  std::span<const int64_t> starts;
  const int64_t* runs;
  int64_t point;
  int64_t strip;
  float* products;  // A row of them is padded to a whole vector.
  int64_t row_stride;
};
void Multiply(const RoundedProduct& product);

}  // namespace caffe2_lite::simd::winograd
