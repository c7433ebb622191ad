#pragma once

#include "caffe2_lite/graph/axis_rule.h"
#include "operators/nn/window.h"

namespace caffe2_lite {

// The axis rule of a window that slides over input 0, [N, C, spatial...], or over the output if it is `transposed`.
// `window` is that of one position.
void SlidesOverInput(AxisContext& ctx, const Window& window, bool transposed = false);

}  // namespace caffe2_lite
