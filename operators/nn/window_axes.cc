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

void SetSlidShapes(SizeContext& ctx, const Dims& x, Layout layout, const Dim& channels,
                   FunctionRef<Shape(ShapeView spatial)> slide) {
  // It stands in for a free size. Only a window that keeps every size gives it back.
  constexpr int64_t kProbe = int64_t{1} << 20;
  if (x.size() < 3) return;
  const int first = layout == Layout::kChannelsFirst ? 2 : 1;
  Dims y(x.size());
  y[0] = x[0];
  y[layout == Layout::kChannelsFirst ? 1 : y.size() - 1] = channels;
  ctx.SetShapes(y);

  Shape spatial(x.size() - 2);
  for (size_t i = 0; i < spatial.size(); ++i) spatial[i] = x[first + i].size().value_or(kProbe);
  const Shape slid = slide(spatial);
  for (size_t i = 0; i < slid.size(); ++i) {
    const Dim& size = x[first + i];
    y[first + i] = size.size() ? slid[i] : slid[i] == kProbe ? size : Dim();
  }
  ctx.SetShapes(y);
}

}  // namespace caffe2_lite
