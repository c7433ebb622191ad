#include "operators/quantized/packed_groups.h"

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

// Of one group after another.
std::vector<simd::PackedColumn> ColumnsOf(const PackedGroups& packed, int64_t begin, int64_t end) {
  const int64_t cols = packed.matrices[0].words.cols;
  std::vector<simd::PackedColumn> columns;
  for (int64_t col = begin; col < end; ++col) columns.push_back(packed.matrices[col / cols].words.Column(col % cols));
  return columns;
}

}  // namespace

ElementReader GroupsReader(const PackedGroups& packed, int64_t taps, bool transposed, bool is_signed) {
  const std::byte flip = is_signed ? std::byte{0} : std::byte{0x80};  // They are packed as signed.
  return [=](int64_t first, int64_t count, void* elements) {
    const std::vector<Row> rows = RowsOf(packed.matrices[0], taps);
    const int64_t length = transposed ? packed.matrices[0].words.cols : std::ssize(rows);
    const int64_t first_column = transposed ? 0 : first / length;
    const std::vector<simd::PackedColumn> columns =
        ColumnsOf(packed, first_column, transposed ? length : CeilDiv(first + count, length));
    auto* to = static_cast<std::byte*>(elements);
    for (int64_t outer = first / length, inner = first % length; count > 0; ++outer, inner = 0) {
      for (; inner < length && count > 0; ++inner, --count) {
        const Row& row = rows[transposed ? outer : inner];
        const simd::PackedColumn& column = columns[transposed ? inner : outer - first_column];
        *to++ = column.data[row.word * column.stride + row.byte] ^ flip;
      }
    }
  };
}

}  // namespace caffe2_lite
