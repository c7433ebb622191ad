// The GEMM of block-quantised weights with activations that are rounded to int8 in the same blocks. A block's products
// are summed exactly, in int32, and only those sums are scaled and added as floats.
#pragma once

#include <cstddef>
#include <cstdint>

#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite::simd {

// Rows whose blocks each have the scale max|x| / 127. A block with a NaN or an infinity spoils its row's results.
struct RoundedRows {
  // The sums of this many products of 4-bit weights fit int16. A larger block is cut into such chunks.
  static constexpr int64_t kMaxChunk = 32;

  struct Chunk {
    float scale;
    int32_t sum;  // Of its values, which is what a zero point multiplies.
  };

  // The memory for RoundRows. It is a multiple of a cache line.
  static int64_t Bytes(int64_t rows, int64_t cols, int64_t block);

  const int8_t* values;  // [row, chunk, value], padded with zeros.
  const Chunk* chunks;   // [row, chunk]
  int64_t rows;
  int64_t chunks_per_row;
  int64_t chunk;
};

// Whether these weights can be multiplied with rows that were rounded in such blocks.
bool TakesRoundedRows(const PackedMatrix& b, int64_t block);

// `x` is dense. `block` is a power of two from 16, and `to` is aligned.
RoundedRows RoundRows(const float* x, int64_t rows, int64_t cols, int64_t block, std::byte* to, int threads);

// The same with a's values in the place of `gemm.a`. Neither `threads` nor the other rows change any bit.
void Multiply(const RoundedRows& a, const Gemm& gemm, int threads);

}  // namespace caffe2_lite::simd
