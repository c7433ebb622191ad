#pragma once

#include <optional>

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// The number of elements in a list of sizes or axes, if it follows from constants and ranks. `list` may be null.
std::optional<int> ListLength(const Value* list);

}  // namespace caffe2_lite
