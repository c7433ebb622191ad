#include "operators/tensor/padding.h"

#include <algorithm>

#include "operators/common/operands.h"
#include "operators/tensor/remap.h"

namespace caffe2_lite {

Padding::Mode Padding::ReadMode(const Args& args) {
  return static_cast<Mode>(args.Choice("mode", {"constant", "reflect", "edge", "wrap"}));
}

Padding::Padding(const PrepareContext& ctx, Mode mode)
    : mode_(mode),
      has_value_(ctx.HasInput(2) && ctx.Input(2).size() > 0),
      shape_(ctx.Input(0).shape),
      padded_(shape_.size()),
      layouts_(shape_.size()) {
  const TensorInfo& x = ctx.Input(0);
  if (has_value_) CheckScalar("constant_value", ctx.InputLike(2, 0).shape);
  const Shape pads = ctx.Ints(1);
  const std::vector<int> axes = (ctx.HasInput(3) ? NormalizeAxes : NormalizeAxesOrAll)(ctx.Ints(3), x.rank());
  C2L_CHECK(pads.size() == 2 * axes.size(), "pads is ", pads, " but must have two numbers for each of ", axes.size(),
            " axes");
  for (size_t i = 0; const int axis : axes) {
    const int64_t before = pads[i];
    const int64_t after = pads[i++ + axes.size()];
    shape_[axis] = CheckedAdd(CheckedAdd(x.shape[axis], before), after);
    layouts_[axis] = LayOut(axis, x.shape[axis], before, after);
    padded_[axis] = before != 0 || after != 0;
  }
}

Padding::Layout Padding::LayOut(int axis, int64_t length, int64_t before, int64_t after) const {
  const int64_t kept = CheckedAdd(length + std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
  // A crop may reach into the constants at the other end.
  if (kept < 0 && mode_ == Mode::kConstant && shape_[axis] >= 0) return {0, 0, 0};
  C2L_CHECK(kept >= 0, "pads ", before, " and ", after, " crop more than the ", length, " elements of axis ", axis);
  C2L_CHECK(kept > 0 || mode_ == Mode::kConstant || std::max(before, after) <= 0, "axis ", axis,
            " has no element to pad with");
  return {-std::min<int64_t>(before, 0), kept, std::max<int64_t>(before, 0)};
}

int64_t Padding::Source(int axis, int64_t position) const {
  const auto& [first, kept, start] = layouts_[axis];
  const int64_t i = position - start;
  if (i >= 0 && i < kept) return first + i;
  if (mode_ == Mode::kConstant) return Remap::kOutside;
  if (mode_ == Mode::kEdge || kept == 1) return i < 0 ? first : first + kept - 1;
  const int64_t period = mode_ == Mode::kWrap ? kept : 2 * (kept - 1);
  const int64_t phase = (i % period + period) % period;
  return first + (phase < kept ? phase : period - phase);
}

}  // namespace caffe2_lite
