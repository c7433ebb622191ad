#include "operators/common/parts.h"

#include <algorithm>

namespace caffe2_lite {

View PartOf(const Shape& whole, int axis, int64_t position) {
  const Shape strides = StridesOf(whole);
  return {strides, position * strides[axis]};
}

void JoinPart(std::string_view name, const Shape& part, int axis, Shape& whole) {
  Shape needed = whole;
  if (part.size() == whole.size()) {
    if (part[axis] == 0) return;
    if (whole[axis] == 0) {
      whole = part;
      return;
    }
    needed[axis] = part[axis];
  }
  C2L_CHECK(part == needed, name, " has shape ", part, " but must match ", whole, " except along axis ", axis);
  whole[axis] = CheckedAdd(whole[axis], part[axis]);
}

void CheckSplit(ShapeView lengths, int64_t total) {
  int64_t sum = 0;
  for (const int64_t length : lengths) {
    C2L_CHECK(length >= 0, "split ", lengths, " has a negative length");
    sum = CheckedAdd(sum, length);
  }
  C2L_CHECK(sum == total, "split ", lengths, " adds up to ", sum, " but the axis has size ", total);
}

void CheckRepeats(ShapeView repeats, int rank) {
  C2L_CHECK(std::ssize(repeats) == rank && std::ranges::all_of(repeats, [](int64_t n) { return n >= 0; }),
            "repeats is ", repeats, " but must be ", rank, " numbers that are not negative");
}

}  // namespace caffe2_lite
