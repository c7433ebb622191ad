// Element-wise arithmetic on two float32 operands.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

enum class BinaryOp : uint8_t { kAdd, kSub, kMul, kDiv };

// y[i] = a[i * a_step] op b[i * b_step], where each step is 0 or 1. `y` may be an operand whose step is 1.
void Binary(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count);

}  // namespace caffe2_lite::simd
