#include "operators/cpu/simd/packed_matrix.h"

#include <algorithm>

#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/memory/packed_memory.h"
#include "operators/cpu/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/packed_matrix.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/gemm/driver-inl.h"
#include "operators/cpu/simd/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// Copies a matrix whose rows are not contiguous.
void GatherColumns(const MatrixView& from, float* to, int64_t to_stride) {
  if (from.row_stride == 1) return simd::Transpose({from.cols, from.rows, from.col_stride, to_stride}, from.data, to);
  for (int64_t i = 0; i < from.rows; ++i) {
    for (int64_t j = 0; j < from.cols; ++j)
      to[i * to_stride + j] = from.data[i * from.row_stride + j * from.col_stride];
  }
}

// Makes the rows contiguous, and pads them with zeros to `width`, which is their last vector's end.
void PackFloats(const MatrixView& from, float* to, int64_t width) {
  if (from.col_stride != 1) {
    if (from.cols < width) std::fill_n(to, from.rows * width, 0);
    return GatherColumns(from, to, width);
  }
  for (int64_t k = 0; k < from.rows; ++k) {
    ForEachVector(from.cols, [&](int64_t j, auto lanes) HWY_ATTR {
      Whole::Store(lanes.Load(from.data + k * from.row_stride + j), to + k * width + j);
    });
  }
}

// Keeps the low `bits` of each whole number.
HWY_INLINE void NarrowRow(const float* from, int64_t width, int bits, std::byte* to) {
  const auto load = [&](int64_t j) HWY_ATTR { return hn::ConvertTo(IntTag(), Whole::Load(from + j)); };
  auto* const bytes = reinterpret_cast<uint8_t*>(to);
  if (bits == 16) {
    const hn::Rebind<uint16_t, Tag> halves;
    for (int64_t j = 0; j < width; j += kLanes)
      hn::StoreU(hn::DemoteTo(halves, load(j)), halves, reinterpret_cast<uint16_t*>(to) + j);
  } else {
    for (int64_t j = 0; j < width; j += kLanes) StoreBytes(Whole(), load(j), bytes + j);
  }
}

void PackNarrow(const MatrixView& from, int bits, std::byte* to) {
  constexpr int64_t kRows = 32;
  alignas(kAlignment) float numbers[kRows * kPanelCols];
  const int64_t width = RoundUp(from.cols, kLanes);
  const int64_t row_bytes = LayoutOf(bits).RowBytes(from.cols);
  for (int64_t row = 0; row < from.rows; row += kRows) {
    const int64_t rows = std::min(kRows, from.rows - row);
    PackFloats({from.data + row * from.row_stride, rows, from.cols, from.row_stride, from.col_stride}, numbers, width);
    for (int64_t k = 0; k < rows; ++k) NarrowRow(numbers + k * width, width, bits, to + (row + k) * row_bytes);
  }
}

}  // namespace

PanelLayout CurrentPanelLayout(DType element) { return LayoutOf(ElementBits(element)); }

// Into panels of `rows` rows, from `first_row` on.
PanelLayout Pack(const MatrixView& matrix, int bits, std::byte* panels, int64_t first_row, int64_t rows) {
  const PanelLayout layout = LayoutOf(bits);
  for (int64_t col = 0; col < matrix.cols; col += kPanelCols) {
    MatrixView panel = matrix;
    panel.data += col * matrix.col_stride;
    panel.cols = std::min<int64_t>(kPanelCols, matrix.cols - col);
    std::byte* const to = panels + layout.PanelOffset(col, rows) + first_row * layout.RowBytes(panel.cols);
    if (bits == 32) {
      PackFloats(panel, reinterpret_cast<float*>(to), RoundUp(panel.cols, kLanes));
    } else {
      PackNarrow(panel, bits, to);
    }
  }
  return layout;
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(CurrentPanelLayout);
HWY_EXPORT(Pack);

PackedColumn PackedMatrix::Column(int64_t col) const {
  const int64_t in_panel = col % layout.panel_cols;
  const int64_t panel = col - in_panel;
  const std::byte* const start = data + layout.PanelOffset(panel, rows);
  const int64_t stride = layout.RowBytes(std::min<int64_t>(layout.panel_cols, cols - panel));
  return {start + in_panel * layout.lane_bits / 8, stride};
}

PanelLayout CurrentPanelLayout(DType element) { return HWY_DYNAMIC_DISPATCH(CurrentPanelLayout)(element); }

int64_t PackedSize(int64_t rows, int64_t cols) { return CheckedMul(rows, RoundUp(cols, kAlignment / sizeof(float))); }

PackedMatrix Pack(const MatrixView& matrix, float* to) {
  auto* const panels = reinterpret_cast<std::byte*>(to);
  const PanelLayout layout = HWY_DYNAMIC_DISPATCH(Pack)(matrix, 32, panels, 0, matrix.rows);
  return {panels, matrix.rows, matrix.cols, DType::kFloat32, layout};
}

PackedMatrices::PackedMatrices(int64_t count, int64_t rows, int64_t cols, DType element)
    : count_(count), first_{nullptr, rows, cols, element, CurrentPanelLayout(element)} {
  matrix_bytes_ = RoundUp(CheckedMul(rows, first_.layout.RowBytes(cols)), kAlignment);
  elements_ = std::static_pointer_cast<std::byte>(AllocatePacked(ByteSize(DType::kUInt8, {{count, matrix_bytes_}})));
  first_.data = elements_.get();
}

void PackedMatrices::Set(int64_t index, const MatrixView& part, int64_t row, int64_t col) {
  std::byte* const panels = elements_.get() + index * matrix_bytes_ + first_.layout.PanelOffset(col, first_.rows);
  HWY_DYNAMIC_DISPATCH(Pack)(part, first_.layout.lane_bits, panels, row, first_.rows);
}

PackedMatrices PackedMatrices::Quantized(int bits, int64_t rows, const BlockScaling& scaling,
                                         const PackedMatrices& scales, const PackedMatrices* zero_points) const {
  const auto table_of = [](const PackedMatrix& table) {
    return BlockTable{table.data, table.rows, table.element, table.layout.lane_bits / 8};
  };
  PackedMatrices codes = *this;
  PackedMatrix& first = codes.first_;
  first.padding = first.rows * (32 / bits) - rows;
  first.rows = rows;
  first.element = bits == 4 ? DType::kUInt4 : DType::kUInt8;
  first.layout.lane_bits = bits;
  first.scaling = scaling;
  first.scaling.scales = table_of(scales.first_);
  codes.scales_ = scales.elements_;
  codes.scale_bytes_ = scales.matrix_bytes_;
  if (zero_points != nullptr) {
    first.scaling.zero_points = table_of(zero_points->first_);
    codes.zero_points_ = zero_points->elements_;
    codes.zero_point_bytes_ = zero_points->matrix_bytes_;
  }
  return codes;
}

}  // namespace caffe2_lite::simd
#endif
