#include "operators/quantized/packed_groups.h"

#include <algorithm>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite {
namespace {

// An element's lowest byte lies `word * stride + byte` after the start of its column.
struct Row {
  int64_t word;
  int64_t byte;
};

struct Column {
  const uint8_t* start;
  int64_t stride;
};

constexpr int64_t kWordBytes = sizeof(int32_t);

// In the order [channel, tap].
std::vector<Row> RowsOf(const simd::IntegerLayout& layout, const simd::IntegerPanels& panels, int64_t taps) {
  const int64_t depth = layout.runs * layout.run_length;
  std::vector<Row> rows(depth);
  for (int64_t i = 0; i < depth; ++i) {
    const int64_t row = i % taps * (depth / taps) + i / taps;
    const int64_t in_run = row % layout.run_length;
    rows[i] = {row / layout.run_length * CeilDiv(layout.run_length, panels.factors) + in_run / panels.factors,
               in_run % panels.factors * kWordBytes / panels.factors};
  }
  return rows;
}

// Of one group after another.
std::vector<Column> ColumnsOf(const PackedGroups& packed, const simd::IntegerPanels& panels) {
  std::vector<Column> columns;
  for (const simd::PackedIntegers& matrix : packed.matrices) {
    const int64_t words = matrix.layout.runs * CeilDiv(matrix.layout.run_length, panels.factors);
    for (int64_t col = 0; col < matrix.layout.cols; ++col) {
      const int64_t panel = col / panels.whole * panels.whole;
      columns.push_back({reinterpret_cast<const uint8_t*>(matrix.words + panel * words + col - panel),
                         std::min(panels.whole, RoundUp(matrix.layout.cols - panel, panels.vector)) * kWordBytes});
    }
  }
  return columns;
}

}  // namespace

ElementReader GroupsReader(const PackedGroups& packed, int64_t taps, bool transposed, bool is_signed) {
  const uint8_t flip = is_signed ? 0 : 0x80;  // They are packed as signed.
  return [=, panels = simd::CurrentIntegerPanels()](int64_t first, int64_t count, void* elements) {
    const std::vector<Row> rows = RowsOf(packed.matrices[0].layout, panels, taps);
    const std::vector<Column> columns = ColumnsOf(packed, panels);
    const int64_t length = transposed ? std::ssize(columns) : std::ssize(rows);
    auto* to = static_cast<uint8_t*>(elements);
    for (int64_t outer = first / length, inner = first % length; count > 0; ++outer, inner = 0) {
      for (; inner < length && count > 0; ++inner, --count) {
        const Row& row = rows[transposed ? outer : inner];
        const Column& column = columns[transposed ? inner : outer];
        *to++ = column.start[row.word * column.stride + row.byte] ^ flip;
      }
    }
  };
}

}  // namespace caffe2_lite
