// The packed matrix product that every tuned product, convolution and cell runs on.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "operators/cpu/simd/activation.h"

namespace caffe2_lite::simd {

// Element (i, j) is at data[i * row_stride + j * col_stride].
struct MatrixView {
  const float* data;
  int64_t rows;
  int64_t cols;
  int64_t row_stride;
  int64_t col_stride = 1;
};

// A multiple of the width of a panel on every instruction set.
constexpr int64_t kPackedColumnGrain = 64;

// The right operand of a product, cut into panels of columns as wide as the register tile. Each panel is row-major and
// follows the one before, so a product reads the whole matrix in order. The last panel is padded with zeros to a whole
// vector. The layout depends on the instruction set.
struct PackedMatrix {
  // The columns from a multiple of kPackedColumnGrain up to another, or to the end.
  PackedMatrix Columns(int64_t first, int64_t count) const { return {data + first * rows, rows, count}; }

  const float* data = nullptr;
  int64_t rows = 0;
  int64_t cols = 0;
};

// The columns of a whole panel on this instruction set, and those of a vector.
struct PanelWidth {
  int64_t whole;
  int64_t vector;
};
PanelWidth CurrentPanelWidth();

// The floats that a packed matrix takes on any instruction set. It is a multiple of a cache line.
int64_t PackedSize(int64_t rows, int64_t cols);

// `to` has PackedSize floats and is aligned to kAlignment.
PackedMatrix Pack(const MatrixView& matrix, float* to);

// Packed matrices of one size, in memory of their own.
class PackedMatrices {
 public:
  PackedMatrices(int64_t count, int64_t rows, int64_t cols);

  // Sets the part of a matrix that begins at this row and column. Its columns must begin at a multiple of
  // kPackedColumnGrain, and end at one or with the matrix.
  void Set(int64_t index, const MatrixView& part, int64_t row = 0, int64_t col = 0);
  PackedMatrix operator[](int64_t index) const {
    return {data_.get() + index * PackedSize(rows_, cols_), rows_, cols_};
  }

 private:
  std::shared_ptr<float> data_;
  int64_t rows_;
  int64_t cols_;
};

// The left operand of a product, read where it lies. Row i begins at `data + i * stride`, or at `data + offsets[i]` if
// there are offsets. It consists of equally long runs that begin at `runs[r]` from there. So a convolution needs no
// im2col: a row is an output pixel's window, and a run is one of its taps.
struct LeftMatrix {
  static constexpr int64_t kOneRun[] = {0};

  const float* data;
  int64_t rows;
  int64_t stride = 0;
  const int64_t* offsets = nullptr;
  std::span<const int64_t> runs = kOneRun;
};

// What happens to a result while it is still in registers or in the nearest cache.
struct Epilogue {
  const float* bias = nullptr;      // One for each column.
  const float* residual = nullptr;  // Laid out as the result, whose memory it may be.
  Activation activation = {};

  // The epilogue of the part of the result that begins at this column, and this many elements into its memory.
  Epilogue At(int64_t column, int64_t offset) const {
    return {bias != nullptr ? bias + column : nullptr, residual != nullptr ? residual + offset : nullptr, activation};
  }
};

// c = activation(a * b + bias + residual).
struct Gemm {
  LeftMatrix a;
  PackedMatrix b;
  float* c;
  int64_t c_stride;
  Epilogue epilogue = {};
  // Takes b's panels from the last to the first. Alternating this between products with the same b makes each begin
  // with what is still in the cache.
  bool backwards = false;
  // Where each row of c begins, in place of the stride. The rows must not overlap, and the activation may only clip.
  const int64_t* c_offsets = nullptr;
};

// The order of each sum depends only on the length of a's runs and their number, so neither `threads` nor the rows
// that are multiplied together change any bit.
void Multiply(const Gemm& gemm, int threads = 1);

}  // namespace caffe2_lite::simd
