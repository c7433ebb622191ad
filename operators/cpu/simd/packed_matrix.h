// The right operand of a GEMM, in the order in which a register tile reads it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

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
// row.
//
// Block-quantised weights are codes of 4 or 8 bits, with `lane_bits` of that. They are stored as a matrix of 32-bit
// words, each with the codes of 8 or 4 consecutive rows at kCodeShifts. So a mask leaves a byte for each of 4 rows.
struct PanelLayout {
  // Of a panel that has this many columns.
  constexpr int64_t RowBytes(int64_t cols) const { return CeilDiv(RoundUp(cols, vector_cols) * lane_bits, 8); }
  // The bytes before the panel that begins with this column.
  constexpr int64_t PanelOffset(int64_t col, int64_t rows) const { return col * rows * lane_bits / 8; }

  bool operator==(const PanelLayout&) const = default;

  // These two depend on the instruction set.
  int32_t panel_cols;
  int32_t vector_cols;
  int32_t lane_bits;
};

constexpr uint32_t kCodeShifts[] = {0, 8, 16, 24, 4, 12, 20, 28};

// A number for each block of each column, as a packed matrix with a row for each block.
struct BlockTable {
  int64_t PanelOffset(int64_t col) const { return col * blocks * width; }

  const std::byte* data = nullptr;
  int64_t blocks = 0;
  DType type = DType::kFloat32;  // A float of 32 or 16 bits, or uint8.
  int32_t width = 0;             // In bytes.
};

// A code stands for (code - zero point) * scale, or for codebook[code] * scale. In each column, `block` rows share
// them.
struct BlockScaling {
  int64_t block = 0;
  BlockTable scales = {};
  BlockTable zero_points = {};
  int32_t zero_point = 0;  // Of every block, if there is no table.
  const float* codebook = nullptr;
};

// A matrix of floats rounded to int16, which Multiply then takes in its place. gemm/int16_weights.cc has the method.
//
// The rows are cut into segments of equal length, but for the last. The two halves of a segment share words, with the
// first in the low bits, and the words are packed like float32. An element stands for its code times the scale of its
// row and that of its column's segment.
struct Int16Form {
  const std::byte* words = nullptr;  // Null if the matrix is not rounded.
  const float* row_scales = nullptr;
  const float* col_scales = nullptr;     // [segment, column], with each segment's `col_stride` after the last's.
  const int32_t* col_crosses = nullptr;  // Laid out as those. Null unless the GEMM may cross words: see int16-inl.h.
  int64_t col_stride = 0;
  int64_t segments = 0;
  int64_t segment_words = 0;
};

// Where the lanes of one column lie.
struct PackedColumn {
  const std::byte* data;
  int64_t stride;  // In bytes, from row to row.
};

struct PackedMatrix {
  // The columns from a multiple of kPackedColumnGrain up to another, or to the end.
  PackedMatrix Columns(int64_t first, int64_t count) const {
    PackedMatrix part = *this;
    part.data += PanelOffset(first);
    part.scaling.scales.data += scaling.scales.PanelOffset(first);
    part.scaling.zero_points.data += scaling.zero_points.PanelOffset(first);
    if (has_int16()) {
      part.int16.words += first * int16.segments * int16.segment_words * sizeof(int32_t);
      part.int16.col_scales += first;
      if (int16.col_crosses != nullptr) part.int16.col_crosses += first;
    }
    part.cols = count;
    return part;
  }
  int64_t PanelOffset(int64_t col) const { return layout.PanelOffset(col, rows + padding); }
  bool has_int16() const { return int16.words != nullptr; }
  // Not for codes.
  PackedColumn Column(int64_t col) const;

  const std::byte* data = nullptr;
  int64_t rows = 0;
  int64_t cols = 0;
  DType element = DType::kFloat32;
  PanelLayout layout = {};
  int64_t padding = 0;  // The rows that a panel has beyond those.
  BlockScaling scaling = {};
  Int16Form int16 = {};
};

// The error of an int16 product grows as the root of its segments' length. At this one it is three quarters of
// float16's. Twice the length is 1% faster.
constexpr int64_t kMaxSegment = 512;

// On this instruction set, for a GEMM whose left operand is float32.
PanelLayout CurrentPanelLayout(DType element);

// The floats that a packed float32 matrix takes on any instruction set. It is a multiple of a cache line.
int64_t PackedSize(int64_t rows, int64_t cols);

// `to` has PackedSize floats and is aligned to kAlignment.
PackedMatrix Pack(const MatrixView& matrix, float* to);

// Packed matrices of one size, in memory of their own, for a GEMM whose left operand is float32. Copies share it.
class PackedMatrices {
 public:
  // `element` has 32, 16 or 8 bits. A GEMM takes only floats, or what Quantized makes.
  PackedMatrices(int64_t count, int64_t rows, int64_t cols, DType element = DType::kFloat32);

  // Sets the part of a matrix that begins at this row and column. Its columns must begin at a multiple of
  // kPackedColumnGrain, and end at one or with the matrix. For an element of under 32 bits, `part` holds the bits of
  // each, read as a whole number.
  void Set(int64_t index, const MatrixView& part, int64_t row = 0, int64_t col = 0);

  // Takes these matrices of words as codes of `bits`, with `rows` rows. `scaling` has all but its tables.
  PackedMatrices Quantized(int bits, int64_t rows, const BlockScaling& scaling, const PackedMatrices& scales,
                           const PackedMatrices* zero_points) const;

  // The same matrices, each with an Int16Form too, unless that would gain no time or lose too much.
  PackedMatrices WithInt16(int threads) const;

  PackedMatrix operator[](int64_t index) const {
    PackedMatrix matrix = first_;
    matrix.data += index * matrix_bytes_;
    matrix.scaling.scales.data += index * scale_bytes_;
    matrix.scaling.zero_points.data += index * zero_point_bytes_;
    if (int16_ != nullptr) matrix.int16 = (*int16_)[index].form;
    return matrix;
  }

 private:
  struct Int16Matrix {
    Int16Form form;
    std::shared_ptr<void> memory;
  };

  int64_t count_;
  int64_t matrix_bytes_;
  int64_t scale_bytes_ = 0;
  int64_t zero_point_bytes_ = 0;
  std::shared_ptr<std::byte> elements_;
  std::shared_ptr<std::byte> scales_;
  std::shared_ptr<std::byte> zero_points_;
  std::shared_ptr<const std::vector<Int16Matrix>> int16_;
  PackedMatrix first_;
};

}  // namespace caffe2_lite::simd
