#include "operators/quantized/packed_groups.h"

#include <algorithm>
#include <cstddef>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite {
namespace {

// An element's lowest byte lies `byte` into a word of its column.
struct Row {
  int64_t word;
  int64_t byte;
};

// In the order [channel, tap].
std::vector<Row> RowsOf(const simd::PackedIntegers& matrix, int64_t taps) {
  const simd::IntegerLayout& layout = matrix.layout;
  const auto factor_bytes = static_cast<int64_t>(DTypeSize(matrix.words.element));
  const int64_t factors = matrix.words.layout.lane_bits / 8 / factor_bytes;
  const int64_t depth = layout.runs * layout.run_length;
  std::vector<Row> rows(depth);
  for (int64_t i = 0; i < depth; ++i) {
    const int64_t row = i % taps * (depth / taps) + i / taps;
    const int64_t in_run = row % layout.run_length;
    rows[i] = {row / layout.run_length * CeilDiv(layout.run_length, factors) + in_run / factors,
               in_run % factors * factor_bytes};
  }
  return rows;
}

struct Column : simd::PackedColumn {
  uint8_t origin;
};

// Of one group after another.
std::vector<Column> ColumnsOf(const PackedGroups& packed, int64_t begin, int64_t end) {
  const int64_t cols = packed.matrices[0].words.cols;
  std::vector<Column> columns;
  for (int64_t col = begin; col < end; ++col) {
    const simd::PackedIntegers& matrix = packed.matrices[col / cols];
    const int32_t origin = matrix.origins != nullptr ? matrix.origins[col % cols] : 0;
    columns.push_back({matrix.words.Column(col % cols), static_cast<uint8_t>(origin)});
  }
  return columns;
}

// Calls `visit(column, row, excess)` for the corrections of at least these columns. Rows count as in RowsOf.
template <class Visit>
void ForEachCorrection(const PackedGroups& packed, int64_t taps, int64_t begin, int64_t end, const Visit& visit) {
  const simd::IntegerLayout& layout = packed.matrices[0].layout;
  const int64_t width = packed.matrices[0].words.layout.panel_cols;
  const int64_t channels = layout.runs * layout.run_length / taps;
  for (int64_t col = begin; packed.matrices[0].corrections != nullptr && col < end;) {
    const int64_t panel = col % layout.cols / width;
    const int64_t first = col - col % layout.cols + panel * width;
    for (const simd::Correction& correction : (*packed.matrices[col / layout.cols].corrections)[panel]) {
      const int64_t row = correction.run * layout.run_length + correction.index;
      visit(first + correction.col, row % channels * taps + row / channels, correction.excess);
    }
    col = first + std::min(width, layout.cols - panel * width);
  }
}

}  // namespace

ElementReader GroupsReader(const PackedGroups& packed, int64_t taps, bool transposed, bool is_signed) {
  const uint8_t flip = is_signed ? 0 : 0x80;  // They are packed as signed. Adding this flips the sign too.
  return [=](int64_t first, int64_t count, void* elements) {
    const std::vector<Row> rows = RowsOf(packed.matrices[0], taps);
    const int64_t length = transposed ? packed.matrices[0].words.cols : std::ssize(rows);
    const int64_t first_column = transposed ? 0 : first / length;
    const int64_t end_column = transposed ? length : CeilDiv(first + count, length);
    const std::vector<Column> columns = ColumnsOf(packed, first_column, end_column);
    auto* const to = static_cast<uint8_t*>(elements);
    for (int64_t outer = first / length, inner = first % length, i = 0; i < count; ++outer, inner = 0) {
      for (; inner < length && i < count; ++inner, ++i) {
        const Row& row = rows[transposed ? outer : inner];
        const Column& column = columns[transposed ? inner : outer - first_column];
        to[i] = static_cast<uint8_t>(column.data[row.word * column.stride + row.byte]) + column.origin + flip;
      }
    }
    ForEachCorrection(packed, taps, first_column, end_column, [&](int64_t column, int64_t row, int excess) {
      const int64_t i = (transposed ? row * length + column : column * length + row) - first;
      if (i >= 0 && i < count) to[i] += excess;
    });
  };
}

}  // namespace caffe2_lite
