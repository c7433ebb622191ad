// Checked arithmetic on sizes, axes and shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

using ShapeView = std::span<const int64_t>;

// These throw on overflow.
int64_t CheckedAdd(int64_t a, int64_t b);
int64_t CheckedMul(int64_t a, int64_t b);

// For a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// Throws on a negative dimension, or if the nonzero dimensions' product overflows. So once a shape has passed, any
// product of its dimensions is safe.
int64_t NumElements(ShapeView shape);

// Throws if the tensor alone would pass the memory limit.
size_t ByteSize(DType dtype, ShapeView shape);

// Throws if it has more axes than the limit.
void CheckRank(ShapeView shape);

// Row-major strides, in elements.
Shape StridesOf(ShapeView shape);

// The offset, under `strides`, of the element at row-major position `index` of `shape`. It divides once for each axis.
int64_t StridedOffset(int64_t index, ShapeView shape, ShapeView strides);

// Maps an axis in [-rank, rank) to [0, rank), or throws.
int NormalizeAxis(int64_t axis, int rank);

// A shape seen as [outer, length, inner] around one axis.
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};
AxisSplit SplitAtAxis(ShapeView shape, int64_t axis);

// NumPy's broadcasting. Throws if the shapes disagree.
Shape BroadcastShapes(ShapeView a, ShapeView b);

// Whether `shape` stretches to `target` without changing it.
bool BroadcastsTo(ShapeView shape, ShapeView target);

// The strides that read a dense tensor of `shape` as `target`: 0 along each stretched axis. Throws if it cannot be.
Shape BroadcastStrides(ShapeView shape, ShapeView target);

bool IsPermutation(ShapeView perm);
Shape InversePermutation(ShapeView perm);

// result[i] = values[perm[i]]. Throws unless `perm` is a permutation of that length.
Shape Permute(ShapeView values, ShapeView perm);

}  // namespace caffe2_lite
