// The binary arithmetic that several operator families share.
#pragma once

#include "operators/common/broadcast.h"
#include "operators/cpu/simd/arithmetic.h"

namespace caffe2_lite {

// Throws unless `dtype` is one of NumericTypes. The tuned row gives the same bits as the plain one.
RowFn ArithmeticRow(Arithmetic operation, DType dtype, bool tuned);
ElementFunction ArithmeticFunction(Arithmetic operation, DType dtype, bool tuned);

// Adds float32 tensors of these shapes. Call the result as `add({a, b}, sum, threads)`.
Broadcast PrepareFloatAdd(const Shape& a, const Shape& b, bool tuned);

}  // namespace caffe2_lite
