// The left operand of the int16 GEMM. Multiply rounds its rows a block at a time, so this is for one who has several
// products of the same rows, with parts of one matrix.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite::simd {

// Rows that match an Int16Form. Each element is multiplied by the scale of its row of that, and then each segment of
// each row is rounded under a scale of its own. So no row has any effect on another.
struct Int16Rows {
  static constexpr int64_t kLineWords = 16;
  // The cross of a segment that has too large an element. No true one comes near it.
  static constexpr int32_t kNoCross = std::numeric_limits<int32_t>::min();

  // The memory for so many rows. It is a multiple of a cache line.
  static int64_t Bytes(const Int16Form& b, int64_t rows) {
    const int64_t row_bytes = b.segments * (RoundUp(b.segment_words, kLineWords) + 2) * int64_t{sizeof(int32_t)} + 1;
    return RoundUp(CheckedMul(rows, row_bytes), kLineWords * sizeof(int32_t));
  }

  // A place for rows [first, first + count). `memory` is aligned.
  Int16Rows(const Int16Form& b, int64_t first, int64_t count, std::byte* memory)
      : begin(first),
        rows(count),
        stride(RoundUp(b.segment_words, kLineWords)),
        words(reinterpret_cast<int32_t*>(memory)),
        scales(reinterpret_cast<float*>(words + b.segments * rows * stride)),
        crosses(reinterpret_cast<int32_t*>(scales + b.segments * rows)),
        is_refused(reinterpret_cast<bool*>(crosses + b.segments * rows)) {}

  int32_t* Words(int64_t segment, int64_t row) const { return words + (segment * rows + row - begin) * stride; }
  float* Scales(int64_t segment, int64_t row) const { return scales + (segment * rows + row - begin); }
  int32_t* Crosses(int64_t segment, int64_t row) const { return crosses + (segment * rows + row - begin); }

  int64_t begin;
  int64_t rows;
  int64_t stride;
  int32_t* words;    // [segment, row, word]
  float* scales;     // [segment, row]
  int32_t* crosses;  // [segment, row], if the Int16Form has them.
  bool* is_refused;  // A row has no words if its norm is not finite, or is too small to be trusted.
};

// Fills `to` from its rows of `a`. `b` has an Int16Form.
void RoundToInt16(const LeftMatrix& a, const PackedMatrix& b, const Int16Rows& to, int threads = 1);

// The same as Multiply, given all of `gemm.a` rounded for `gemm.b`, or for a matrix of which that is some columns.
void Multiply(const Int16Rows& a, const Gemm& gemm, int threads = 1);

}  // namespace caffe2_lite::simd
