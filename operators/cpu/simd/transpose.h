// Transposing a matrix of 4-byte or 1-byte elements. Their bits are only moved, so they may be of any such type.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

struct TransposeShape {
  int64_t rows;  // Of the source.
  int64_t cols;
  int64_t from_stride;
  int64_t to_stride;
};

// to[col * to_stride + row] = from[row * from_stride + col]. The buffers must not overlap.
void Transpose(const TransposeShape& shape, const float* from, float* to);
void Transpose(const TransposeShape& shape, const uint8_t* from, uint8_t* to);

}  // namespace caffe2_lite::simd
