// The product of a few rows and a matrix that is read where it lies, since packing it would cost more than it saves.
#pragma once

#include <cstdint>

#include "operators/simd/gemm.h"

namespace caffe2_lite::simd {

// Up to this many rows it beats the packed product, and the tiled attention.
constexpr int64_t kMaxThinRows = 4;

// c = a * b, where a's rows are contiguous. The order of each sum depends only on b's height and strides.
void MultiplyThin(const MatrixView& a, const MatrixView& b, float* c, int64_t c_stride);

}  // namespace caffe2_lite::simd
