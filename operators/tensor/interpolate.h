// Linear and cubic interpolation along one axis. Both are separable, so Resize applies them to one axis after another.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/device/kernel.h"
#include "operators/tensor/resize_axis.h"

namespace caffe2_lite {

struct ResizeFilter {
  bool cubic;
  double cubic_a;
  bool antialias;        // Widens the filter when shrinking.
  bool exclude_outside;  // Ignores samples beyond the edge, where otherwise the edge repeats.
};

// The input positions that each output position blends, and their weights.
struct FilterTaps {
  FilterTaps(const ResizeAxis& axis, CoordinateMode mode, const ResizeFilter& filter);

  int64_t output_length() const { return std::ssize(positions) / window; }

  int64_t window;
  // `window` of each for every output position.
  std::vector<int64_t> positions;
  std::vector<double> weights;
};

// One step from a dense tensor to another.
using ResizePass = std::function<void(const void* from, void* to, const RunContext& run)>;

// Resizes the middle axis of a float32 or float64 input. Positions that are to be extrapolated are left to the
// caller to overwrite. The output must not be empty.
ResizePass PrepareInterpolation(DType dtype, const AxisSplit& input, const FilterTaps& taps);

}  // namespace caffe2_lite
