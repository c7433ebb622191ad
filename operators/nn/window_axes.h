#pragma once

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "operators/nn/window.h"

namespace caffe2_lite {

// The axis rule of a window that slides over input 0, [N, C, spatial...], or over the output if it is `transposed`.
// `window` is that of one position.
void SlidesOverInput(AxisContext& ctx, const Window& window, bool transposed = false);

// The size rule of the same, whose results have these channels. `slide` gives their spatial sizes from the input's,
// or none if it cannot.
void SetSlidShapes(SizeContext& ctx, const Dims& x, Layout layout, const Dim& channels,
                   FunctionRef<Shape(ShapeView spatial)> slide);

}  // namespace caffe2_lite
