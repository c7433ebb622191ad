#include "caffe2_lite/base/shape.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  C2L_CHECK(!__builtin_add_overflow(a, b, &sum), "the size ", a, " + ", b, " overflows");
  return sum;
}

int64_t CheckedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  C2L_CHECK(!__builtin_mul_overflow(a, b, &product), "the size ", a, " * ", b, " overflows");
  return product;
}

int64_t NumElements(ShapeView shape) {
  int64_t product = 1;
  bool empty = false;
  for (const int64_t dim : shape) {
    C2L_CHECK(dim >= 0, "shape ", shape, " has a negative dimension");
    empty |= dim == 0;
    C2L_CHECK(dim == 0 || !__builtin_mul_overflow(product, dim, &product), "the size of shape ", shape, " overflows");
  }
  return empty ? 0 : product;
}

size_t ByteSize(DType dtype, ShapeView shape) {
  const size_t width = DTypeSize(dtype);
  C2L_CHECK(width > 0, "a tensor needs an element type");
  size_t bytes = 0;
  C2L_CHECK(!__builtin_mul_overflow(NumElements(shape), width, &bytes) && bytes <= MemoryLimit(), ErrorCode::kResource,
            "a tensor of ", dtype, shape, " exceeds the memory limit of ", MemoryLimit(), " bytes");
  if (bytes > 0) return bytes;
  // Memory bounds the sizes of any other tensor, and kernels rely on that for their strides in bytes.
  constexpr int64_t kLargestEmptyExtent = int64_t{1} << 48;
  int64_t extent = 1;
  for (const int64_t dim : shape) extent *= std::max<int64_t>(dim, 1);
  C2L_CHECK(extent <= kLargestEmptyExtent, "the sizes of the empty tensor ", dtype, shape,
            " are too large: without the zeros, their product may be at most ", kLargestEmptyExtent);
  return 0;
}

void CheckRank(ShapeView shape) {
  C2L_CHECK(std::ssize(shape) <= CurrentLimits().rank, ErrorCode::kResource, "a tensor of ", shape.size(),
            " axes exceeds the limit on rank, which is ", CurrentLimits().rank);
}

Shape StridesOf(ShapeView shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    stride *= shape[i];
  }
  return strides;
}

int64_t StridedOffset(int64_t index, ShapeView shape, ShapeView strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) offset += index % shape[axis] * strides[axis];
  return offset;
}

int NormalizeAxis(int64_t axis, int rank) {
  C2L_CHECK(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSplit SplitAtAxis(ShapeView shape, int64_t axis) {
  const int at = NormalizeAxis(axis, static_cast<int>(shape.size()));
  return {NumElements(shape.first(at)), shape[at], NumElements(shape.subspan(at + 1))};
}

Shape BroadcastShapes(ShapeView a, ShapeView b) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const int64_t x = back <= a.size() ? a[a.size() - back] : 1;
    const int64_t y = back <= b.size() ? b[b.size() - back] : 1;
    C2L_CHECK(x == y || x == 1 || y == 1, "shapes ", a, " and ", b, " do not broadcast");
    result[result.size() - back] = x == 1 ? y : x;
  }
  return result;
}

bool BroadcastsTo(ShapeView shape, ShapeView target) {
  return shape.size() <= target.size() && std::equal(shape.rbegin(), shape.rend(), target.rbegin(),
                                                     [](int64_t dim, int64_t to) { return dim == 1 || dim == to; });
}

Shape BroadcastStrides(ShapeView shape, ShapeView target) {
  C2L_CHECK(BroadcastsTo(shape, target), "shape ", shape, " does not broadcast to ", target);
  Shape strides(target.size(), 0);
  int64_t stride = 1;
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t dim = shape[shape.size() - back];
    if (dim != 1) strides[target.size() - back] = stride;
    stride *= dim;
  }
  return strides;
}

bool IsPermutation(ShapeView perm) {
  std::vector<bool> seen(perm.size());
  for (const int64_t axis : perm) {
    if (axis < 0 || std::cmp_greater_equal(axis, perm.size()) || seen[axis]) return false;
    seen[axis] = true;
  }
  return true;
}

Shape InversePermutation(ShapeView perm) {
  Shape inverse(perm.size());
  for (int64_t i = 0; i < std::ssize(perm); ++i) inverse[perm[i]] = i;
  return inverse;
}

Shape Permute(ShapeView values, ShapeView perm) {
  C2L_CHECK(perm.size() == values.size() && IsPermutation(perm), "perm ", perm, " is no permutation of ", values.size(),
            " axes");
  Shape result(perm.size());
  for (size_t i = 0; i < perm.size(); ++i) result[i] = values[perm[i]];
  return result;
}

}  // namespace caffe2_lite
