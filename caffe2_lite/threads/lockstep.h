#pragma once

#include <cstdint>

#include "caffe2_lite/base/function_ref.h"

namespace caffe2_lite {

// Calls `body(step, part)` for every part of each step in turn, on up to `parts` threads. A step sees all that the
// steps before it wrote. It stops at an exception or an interruption.
//
// It is a ParallelFor for each step, but the threads stay in it throughout and each keeps to its own part, so a step
// costs them one exchange of cache lines. A part whose thread is late or never comes is done by another.
void ParallelSteps(int64_t steps, int parts, FunctionRef<void(int64_t step, int part)> body);

}  // namespace caffe2_lite
