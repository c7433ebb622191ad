#pragma once

#include <algorithm>
#include <cstdint>

namespace caffe2_lite {

// The grain for ParallelForRanges that gives a task about `per_task` elements, where each item has `per_item`.
constexpr int64_t GrainFor(int64_t per_task, int64_t per_item) { return per_task / std::max<int64_t>(per_item, 1) + 1; }

}  // namespace caffe2_lite
