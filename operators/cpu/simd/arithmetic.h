// The functions of two operands that have a vector kernel.
#pragma once

#include <cstdint>

namespace caffe2_lite {

// Each is defined by the class of that name in operators/common/scalar.h.
enum class Arithmetic : uint8_t { kAdd, kSub, kMul, kDiv, kMin, kMax, kPRelu };

namespace simd {

// y[i] = op(a[i * a_step], b[i * b_step]), where each step is 0 or 1. `y` may be an operand whose step is 1.
void Binary(Arithmetic op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count);

}  // namespace simd
}  // namespace caffe2_lite
