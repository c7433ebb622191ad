// Transposing a matrix of elements of 1, 2, 4 or 8 bytes. Their bits are only moved, so they may be of any such type.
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
void Transpose(const TransposeShape& shape, const uint16_t* from, uint16_t* to);
void Transpose(const TransposeShape& shape, const uint64_t* from, uint64_t* to);

}  // namespace caffe2_lite::simd
