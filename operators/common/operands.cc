#include "operators/common/operands.h"

#include <numeric>

namespace caffe2_lite {

std::vector<int> NormalizeAxes(std::span<const int64_t> axes, int rank) {
  std::vector<int> normalized;
  std::vector<bool> seen(rank);
  for (const int64_t given : axes) {
    const int axis = NormalizeAxis(given, rank);
    C2L_CHECK(!seen[axis], "axes ", axes, " name axis ", axis, " twice");
    seen[axis] = true;
    normalized.push_back(axis);
  }
  return normalized;
}

std::vector<int> NormalizeAxesOrAll(std::span<const int64_t> axes, int rank) {
  if (!axes.empty()) return NormalizeAxes(axes, rank);
  std::vector<int> all(rank);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<bool> AxisMask(std::span<const int> axes, int rank) {
  std::vector<bool> mask(rank);
  for (const int axis : axes) mask[axis] = true;
  return mask;
}

void CheckScalar(std::string_view name, ShapeView shape) {
  C2L_CHECK(NumElements(shape) == 1, name, " has shape ", shape, " but must be a scalar");
}

int64_t ScalarInt(const PrepareContext& ctx, int input) {
  CheckScalar(ctx.InputName(input), ctx.Input(input, IndexTypes::kSet).shape);
  return ToInt64s(ctx.Value(input))[0];
}

}  // namespace caffe2_lite
