// The binary arithmetic that several operator families share.
#pragma once

#include <cstdint>

#include "operators/common/broadcast.h"

namespace caffe2_lite {

enum class Arithmetic : uint8_t { kAdd, kSub, kMul, kDiv, kMin, kMax };

// Throws unless `dtype` is one of NumericTypes. The tuned row gives the same bits as the plain one.
RowFn ArithmeticRow(Arithmetic operation, DType dtype, bool tuned);

// Adds float32 tensors of these shapes. Call the result as `add({a, b}, sum, threads)`.
Broadcast PrepareFloatAdd(const Shape& a, const Shape& b, bool tuned);

}  // namespace caffe2_lite
