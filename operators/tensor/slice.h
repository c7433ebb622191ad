// What Slice takes from each axis.
#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

struct AxisSlice {
  int64_t first;
  int64_t count;
  int64_t step;

  bool operator==(const AxisSlice&) const = default;
};

// The bounds count from the end if negative and are then clamped. Any int64 is safe for all three.
AxisSlice SliceAxis(int64_t length, int64_t start, int64_t end, int64_t step);

// One for each axis of X, from the inputs X, starts, ends, axes? and steps?.
std::vector<AxisSlice> SliceAxes(const PrepareContext& ctx);

}  // namespace caffe2_lite
