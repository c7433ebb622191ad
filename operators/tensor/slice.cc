#include "operators/tensor/slice.h"

#include <algorithm>
#include <numeric>

#include "operators/common/operands.h"

namespace caffe2_lite {

AxisSlice SliceAxis(int64_t length, int64_t start, int64_t end, int64_t step) {
  C2L_CHECK(step != 0, "a step must not be 0");
  if (length == 0) return {0, 0, 1};
  if (start < 0) start += length;
  if (end < 0) end += length;
  step = std::clamp(step, -length, length);
  const int64_t first = std::clamp<int64_t>(start, 0, step > 0 ? length : length - 1);
  const int64_t distance =
      step > 0 ? std::clamp<int64_t>(end, 0, length) - first : first - std::clamp<int64_t>(end, -1, length - 1);
  return {first, CeilDiv(std::max<int64_t>(distance, 0), std::abs(step)), step};
}

std::vector<AxisSlice> SliceAxes(const PrepareContext& ctx) {
  const TensorInfo& x = ctx.Input(0);
  const Shape starts = ctx.Ints(1);
  const Shape ends = ctx.Ints(2);
  Shape axes(starts.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (ctx.HasInput(3)) axes = ctx.Ints(3);
  const Shape steps = ctx.HasInput(4) ? ctx.Ints(4) : Shape(starts.size(), 1);
  C2L_CHECK(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(), "starts ",
            starts, ", ends ", ends, ", axes ", axes, " and steps ", steps, " must have one length");

  std::vector<AxisSlice> slices(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) slices[axis] = {0, x.shape[axis], 1};
  for (size_t i = 0; const int axis : NormalizeAxes(axes, x.rank())) {
    slices[axis] = SliceAxis(x.shape[axis], starts[i], ends[i], steps[i]);
    ++i;
  }
  return slices;
}

}  // namespace caffe2_lite
