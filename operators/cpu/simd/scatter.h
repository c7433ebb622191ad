// Combining rows of floats that lie anywhere with others that lie anywhere.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/arithmetic.h"

namespace caffe2_lite::simd {

// For each of `count` rows in order, and each j below `length`: y[to[i] + j] = op(y[to[i] + j], x[from[i] + j]).
// `op` is kAdd, kMul, kMin or kMax. The buffers must not overlap.
void CombineRows(Arithmetic op, const float* x, const int64_t* from, float* y, const int64_t* to, int64_t count,
                 int64_t length);

}  // namespace caffe2_lite::simd
