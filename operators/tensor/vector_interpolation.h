// The tuned twin of interpolate.h. It makes the same sums in the same order.
#pragma once

#include <span>

#include "caffe2_lite/operator/operator.h"
#include "operators/tensor/interpolate.h"

namespace caffe2_lite {

struct AxisFilter {
  int axis;
  FilterTaps taps;
};

// Resizes `x` along the axes of the filters in turn, to float32. Several axes are taken through one band of the
// outermost at a time, so that what lies between them stays in the cache. That axis must be the first or the last in
// turn.
//
// It serves float32, and an image of bytes that shrinks, of which most need then never be converted. It gives nothing
// for other inputs, on the plain path, if a band would be too large, or if an axis is too long for 32-bit positions.
ResizePass PrepareVectorInterpolation(PrepareContext& ctx, const TensorInfo& x, std::span<const AxisFilter> filters);

}  // namespace caffe2_lite
