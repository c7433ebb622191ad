// The GEMM of 8-bit activations and weights. It is exact on every instruction set, but for wrapping to int32.
//
// Its step multiplies 32-bit words of "factors". With VNNI those are four bytes, unsigned on the left and signed on the
// right. Without it they are two int16, since the older instruction for bytes saturates.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "operators/cpu/simd/integer_epilogue.h"
#include "operators/cpu/simd/packed_matrix.h"

namespace caffe2_lite::simd {

// The bytes in a factor: 1 or 2.
int64_t FactorSize();

// Copies bytes, less their signs (see SignFlip), to elements of `size` bytes.
void CopyUnsigned(const uint8_t* from, bool is_signed, int64_t count, int64_t size, uint8_t* to);

// Rows of unsigned elements, read where they lie. As in LeftMatrix, a row consists of runs. All positions are in bytes.
struct ByteRows {
  static constexpr int64_t kOneRun[] = {0};
  // A kernel may read this far beyond a run that does not fill its words or vectors.
  static constexpr int64_t kSlack = 64;

  const uint8_t* Row(int64_t i) const { return data + (offsets != nullptr ? offsets[i] : i * stride); }

  const uint8_t* data;
  int64_t rows;
  int64_t stride;
  const int64_t* offsets = nullptr;
  std::span<const int64_t> runs = kOneRun;
};

// The size of a right operand, which has `runs * run_length` rows.
struct IntegerLayout {
  // It is a multiple of kAlignment.
  int64_t PackedBytes() const;
  bool OverreadsRuns() const { return run_length * FactorSize() % 4 != 0; }

  int64_t runs;
  int64_t run_length;
  int64_t cols;
};

// Element (i, j) is at data[row_offsets[i] + j * col_stride], or without those at data[i * cols + j].
struct IntegerWeights {
  const uint8_t* data;
  bool is_signed;
  const uint8_t* zero_points;  // Null stands for zeros.
  bool zero_point_varies;      // There is one for each column.
  const int64_t* row_offsets = nullptr;
  int64_t col_stride = 1;
};

struct PackedIntegers {
  IntegerLayout layout;
  PackedMatrix words;          // Each lane is a word of signed factors. Runs are padded with zeros to words.
  const int32_t* column_sums;  // Of the elements less their zero points.
  // Null if all of these are zero. Otherwise each is multiplied by the sum of a row on the left, which is its product
  // with the panel of `ones`.
  const int32_t* zero_points;
  const int32_t* ones;
};

// `to` has PackedBytes and is aligned to kAlignment.
PackedIntegers Pack(const IntegerLayout& layout, const IntegerWeights& weights, std::byte* to, int threads);

// Rows [begin, end) of `a`, whose elements are factors, times `b` give those rows of the result from column `col` on.
struct IntegerGemm {
  ByteRows a;
  const PackedIntegers& b;
  const IntegerEpilogue& epilogue;
  int64_t col = 0;
  int64_t begin = 0;
  int64_t end = a.rows;
};

void Multiply(const IntegerGemm& gemm, int threads);

}  // namespace caffe2_lite::simd
