// The tuned twin of interpolate.h, for float32. It makes the same sums in the same order.
#pragma once

#include <span>

#include "caffe2_lite/operator/operator.h"
#include "operators/tensor/interpolate.h"

namespace caffe2_lite {

struct AxisFilter {
  int axis;
  FilterTaps taps;
};

// Resizes an input of this shape along the axes of the filters in turn. Several axes are taken through one band of the
// outermost at a time, so that what lies between them stays in the cache. That axis must be the first or the last in
// turn. Gives nothing if such a band would be too large, or an axis too long for 32-bit positions.
ResizePass PrepareVectorInterpolation(PrepareContext& ctx, Shape shape, std::span<const AxisFilter> filters);

}  // namespace caffe2_lite
