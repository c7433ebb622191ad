#include "operators/common/strided_layout.h"

#include <algorithm>
#include <numeric>

#include "tests/operators/literals.h"

namespace caffe2_lite {
namespace {

// A tensor whose elements are their own offsets in the source, and the layout that should find them.
struct Tracked {
  Tensor offsets;
  std::optional<StridedLayout> layout;
};

Tracked RandomView(const Tensor& x, const StridedLayout& layout) {
  Shape shape = x.shape();
  const int axis = static_cast<int>(RandomInt(0, x.rank() - 1));
  const int other = static_cast<int>(RandomInt(0, x.rank() - 1));
  switch (RandomInt(0, 3)) {
    case 0: {
      Shape perm(x.rank());
      std::iota(perm.begin(), perm.end(), 0);
      std::swap(perm[axis], perm[other]);
      return {RunOp("Transpose", {x}, {{"perm", perm}}, kPlain), layout.Transposed(perm)};
    }
    case 1: {
      const int64_t first = RandomInt(0, shape[axis] - 1), step = RandomInt(0, 1) == 0 ? -1 : 2;
      const Tensor y =
          RunOp("Slice", {x, List({first}), List({step < 0 ? kMin64 : kMax64}), List<int64_t>({axis}), List({step})},
                {}, kPlain);
      return {y, layout.Sliced(axis, first, y.shape()[axis], step)};
    }
    case 2:
      if (shape[axis] == 1) shape[axis] = 3;
      return {RunOp("Expand", {x, List(shape)}, {}, kPlain), layout.Expanded(shape)};
    default:
      const int64_t factor = std::gcd(shape[axis], RandomInt(2, 6));
      shape[axis] /= factor;
      shape[other] *= factor;
      return {x.Reshaped(shape), layout.Reshaped(shape)};
  }
}

TEST(StridedLayout, FindsWhatTheOperatorsCopy) {
  int checked = 0;
  for (int round = 0; round < 200; ++round) {
    const Shape shape = {RandomInt(1, 4), RandomInt(1, 6), 1, RandomInt(1, 8)};
    Tracked view = {Iota(shape), StridedLayout(shape)};
    for (int step = 0; step < 8 && view.layout; ++step, ++checked) {
      std::vector<float> offsets(view.offsets.size());
      for (int64_t i = 0; i < std::ssize(offsets); ++i) offsets[i] = static_cast<float>(view.layout->OffsetOf(i));
      ASSERT_THAT(Floats(view.layout->shape(), offsets), TensorEq(view.offsets)) << "round " << round;
      view = RandomView(view.offsets, *view.layout);
    }
  }
  EXPECT_GT(checked, 1200) << "most views should have a layout";
}

}  // namespace
}  // namespace caffe2_lite
