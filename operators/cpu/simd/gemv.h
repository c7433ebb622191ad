// The product of a few rows and a matrix that is read where it lies, since packing it would cost more than it saves.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite::simd {

// Up to this many rows it is the faster way. On 12 heads of 512 keys by 64, a product takes 15 us a row and 85 us for
// four, against 95 us packed for five; attention takes 230 us for four queries, against 290 us tiled for five to eight.
constexpr int64_t kMaxGemvRows = 4;

// c = a * b, where a's rows are contiguous. The order of each sum depends only on b's height and strides.
void Gemv(const MatrixView& a, const MatrixView& b, float* c, int64_t c_stride);

}  // namespace caffe2_lite::simd
