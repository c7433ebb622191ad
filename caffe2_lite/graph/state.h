#pragma once

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// A feed that passes from call to call, and the fetch that is its next value.
struct State {
  bool grows() const { return buffer != nullptr; }

  Value* feed;
  Value* result;
  // For a growing tensor, the value that stands for its buffer, and the axis, counted from the end. The nodes read and
  // write elements only there: the feed and the result give shapes. Any other state is overwritten where it lies.
  const Value* buffer = nullptr;
  int axis = 0;
};

}  // namespace caffe2_lite
