#pragma once

#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// The tensor whose elements are exactly `bytes`, laid out as in memory (see DType). It shares them if they are aligned
// and copies them if not. Throws if their number is wrong, and for strings.
Tensor TensorFromBytes(DType dtype, Shape shape, const SharedBytes& bytes);

// Throws unless `size` is the byte count of such a tensor. Lets a reader check before it inflates or allocates.
void CheckByteCount(DType dtype, const Shape& shape, size_t size);

}  // namespace caffe2_lite
