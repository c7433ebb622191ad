#include "operators/nn/window_axes.h"

namespace caffe2_lite {

void SlidesOverInput(AxisContext& ctx, const Window& window, bool transposed) {
  const std::optional<int> along = ctx.AxisOf(0);
  if (along == 0) return ctx.Keep(0);
  if (along < 2) return;
  const WindowAxis& axis = window.axes[*along - 2];
  const bool ends_inside = axis.Position(axis.output - 1, axis.kernel - 1) < axis.input;
  if (axis.output * axis.stride != axis.input || !ends_inside || ctx.Input(0).fact.outer != 1) return;
  if (axis.pad_begin != 0 && transposed) return;
  ctx.Keep(0);
  if (axis.pad_begin != 0) ctx.LookBack();
}

}  // namespace caffe2_lite
