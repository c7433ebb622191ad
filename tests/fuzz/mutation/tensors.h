// Changes to a tensor that leave it a valid one. They throw where the engine has no such tensor.
#pragma once

#include "caffe2_lite/tensor.h"
#include "tests/fuzz/mutation/dice.h"

namespace caffe2_lite::fuzz {

// 0, 1, 2, 0, 1, 2, ... in any type.
Tensor Counting(DType dtype, const Shape& shape);

// Repeats the elements, or drops the last.
Tensor Resized(const Tensor& tensor, const Shape& shape);
Tensor Retyped(const Tensor& tensor, DType dtype);

// Mostly one of the usual ones.
DType SomeType(Dice& dice);
// Mostly next to `old`, tiny, or next to the size of a vector or a tile.
int64_t SomeSize(int64_t old, Dice& dice);

// With an axis changed, added or removed. An empty tensor may get a vast one.
Tensor WithOtherShape(const Tensor& tensor, Dice& dice);
// With an edge value in one element, or in all.
Tensor WithOtherValues(const Tensor& tensor, Dice& dice);

}  // namespace caffe2_lite::fuzz
