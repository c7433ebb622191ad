// The right operand of a GEMM, in the order in which a register tile reads it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/dtype.h"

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

// A matrix is cut into panels of columns as wide as the register tile. Each panel is row-major and follows the one
// before, so a GEMM reads the whole matrix in order. The last panel is padded with zeros to a whole vector.
//
// A lane holds one element or, for a dot-product instruction, those of a few consecutive rows, which then count as one
// row. Lanes of 4 bits come in pairs of vectors: the first has the low half of each byte, and the second the high half.
struct PanelLayout {
  // Of a panel that has this many columns.
  constexpr int64_t RowBytes(int64_t cols) const {
    return CeilDiv(CeilDiv(cols, vector_cols) * lane_bits, 8) * vector_cols;
  }
  // The bytes before the panel that begins with this column.
  constexpr int64_t PanelOffset(int64_t col, int64_t rows) const { return col * lane_bits / 8 * rows; }

  bool operator==(const PanelLayout&) const = default;

  // These two depend on the instruction set.
  int32_t panel_cols;
  int32_t vector_cols;
  int32_t lane_bits;
};

// An integer q of the matrix stands for (q - zero_point) * scale. In each column, `block` rows share the two.
struct BlockScales {
  // The floats before those of the panel that begins with this column.
  int64_t PanelOffset(int64_t col) const { return col * 2 * blocks; }

  const float* data = nullptr;  // [panel, block, scale or zero point, column of a whole panel]
  int64_t block = 0;
  int64_t blocks = 0;
};

// Where the lanes of one column lie.
struct PackedColumn {
  const std::byte* data;
  int64_t stride;  // In bytes, from row to row.
  int shift;       // In bits, within the byte.
};

struct PackedMatrix {
  // The columns from a multiple of kPackedColumnGrain up to another, or to the end.
  PackedMatrix Columns(int64_t first, int64_t count) const {
    PackedMatrix part = *this;
    part.data += layout.PanelOffset(first, rows);
    part.scales.data += scales.PanelOffset(first);
    part.cols = count;
    return part;
  }
  PackedColumn Column(int64_t col) const;

  const std::byte* data = nullptr;
  int64_t rows = 0;
  int64_t cols = 0;
  DType element = DType::kFloat32;
  PanelLayout layout = {};
  BlockScales scales = {};
};

// On this instruction set, for a GEMM whose left operand is float32.
PanelLayout CurrentPanelLayout(DType element);

// The floats that a packed float32 matrix takes on any instruction set. It is a multiple of a cache line.
int64_t PackedSize(int64_t rows, int64_t cols);

// `to` has PackedSize floats and is aligned to kAlignment.
PackedMatrix Pack(const MatrixView& matrix, float* to);

// Packed matrices of one size, in memory of their own, for a GEMM whose left operand is float32. Copies share it.
class PackedMatrices {
 public:
  struct Affine {
    float scale;
    float zero_point;
  };

  // `element` is a float of 32 or 16 bits, or an integer of 8 or 4 bits. Integers need WithScales before a GEMM.
  PackedMatrices(int64_t count, int64_t rows, int64_t cols, DType element = DType::kFloat32);

  // Sets the part of a matrix that begins at this row and column. Its columns must begin at a multiple of
  // kPackedColumnGrain, and end at one or with the matrix. For any element but float32, `part` holds the bits of each,
  // read as a whole number.
  void Set(int64_t index, const MatrixView& part, int64_t row = 0, int64_t col = 0);

  // The same elements, with the scales that `affine_of` gives for each block of `block` rows.
  PackedMatrices WithScales(int64_t block,
                            FunctionRef<Affine(int64_t index, int64_t block, int64_t col)> affine_of) const;

  PackedMatrix operator[](int64_t index) const {
    PackedMatrix matrix = first_;
    matrix.data += index * matrix_bytes_;
    matrix.scales.data += index * matrix_scales_;
    return matrix;
  }

 private:
  int64_t count_;
  int64_t matrix_bytes_;
  int64_t matrix_scales_ = 0;
  std::shared_ptr<std::byte> elements_;
  std::shared_ptr<float> scales_;
  PackedMatrix first_;
};

}  // namespace caffe2_lite::simd
