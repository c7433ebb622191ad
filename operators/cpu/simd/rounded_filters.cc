#include "operators/cpu/simd/rounded_filters.h"

#include <atomic>
#include <cstddef>
#include <cstring>

#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/memory/packed_memory.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/gemm/formats.h"

namespace caffe2_lite::simd::winograd {
namespace {

// Copies rows [first, first + rows) of the vector of columns that begins with `col`. A lane has 32 bits.
void CopyVectors(const PackedMatrix& from, int64_t col, int64_t first, int64_t rows, void* to, int64_t stride) {
  const PackedColumn column = from.Column(col);
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(static_cast<int32_t*>(to) + row * stride, column.data + (first + row) * column.stride,
                from.layout.vector_cols * sizeof(int32_t));
  }
}

// With its runs side by side, as [channel, run * column], so that they share the scales of their rows.
std::shared_ptr<void> RoundSideBySide(const PackedMatrix& matrix, const RoundedFilters& filters, Int16Form& form) {
  const int64_t runs = matrix.rows / filters.channels;
  if (runs == 1) return RoundWeights(matrix, kSegmentChannels, /*threads=*/1, form);
  const int64_t cols = runs * filters.cols;
  const int64_t size = PackedSize(filters.channels, cols);
  const std::shared_ptr<void> memory = AllocateHost(2 * size * sizeof(float));
  auto* const dense = static_cast<float*>(memory.get());
  for (int64_t col = 0; col < cols; col += matrix.layout.vector_cols)
    CopyVectors(matrix, col % filters.cols, col / filters.cols * filters.channels, filters.channels, dense + col, cols);
  return RoundWeights(Pack({dense, filters.channels, cols, cols}, dense + size), kSegmentChannels, /*threads=*/1, form);
}

void SetPoint(const Int16Form& form, const PanelLayout& layout, int64_t point, RoundedFilters& filters) {
  const int64_t depth = filters.segment_words;
  const int64_t runs = filters.runs[point];
  const PackedMatrix words = {form.words, filters.segments * depth, runs * filters.cols, DType::kInt32, layout};
  std::copy_n(form.row_scales, filters.channels, &filters.channel_scales[point * filters.channels]);
  int32_t* to = nullptr;
  for (int64_t panel = 0; panel < filters.cols; panel += layout.panel_cols) {
    if (panel % kPackedColumnGrain == 0) to = filters.Words(panel / kPackedColumnGrain, point);
    const int64_t width = std::min<int64_t>(layout.panel_cols, filters.cols - panel);
    for (int64_t segment = 0; segment < filters.segments; ++segment) {
      for (int64_t first = panel; first < words.cols; first += filters.cols, to += (depth + 1) * width) {
        for (int64_t col = 0; col < width; col += layout.vector_cols)
          CopyVectors(words, first + col, segment * depth, depth, to + col, width);
        std::memcpy(to + depth * width, form.col_scales + segment * form.col_stride + first, width * sizeof(float));
      }
    }
  }
}

}  // namespace

std::optional<RoundedFilters> RoundedFilters::From(std::span<const PackedMatrix> points, int64_t channels,
                                                   int threads) {
  const PanelLayout layout = points.front().layout;
  RoundedFilters filters = {channels, RoundUp(points.front().cols, layout.vector_cols)};
  // The first point shows how the channels are cut into segments.
  Int16Form first;
  const std::shared_ptr<void> first_memory = RoundSideBySide(points.front(), filters, first);
  if (first_memory == nullptr) return std::nullopt;
  filters.segments = first.segments;
  filters.segment_words = first.segment_words;
  for (const PackedMatrix& matrix : points) {
    filters.runs.push_back(matrix.rows / channels);
    filters.runs_before.push_back(filters.runs_before.back() + filters.runs.back());
  }
  filters.channel_scales.resize(points.size() * channels);
  const int64_t rows = filters.runs_before.back() * filters.segments * (filters.segment_words + 1);
  filters.words = std::static_pointer_cast<int32_t>(AllocatePacked(rows * filters.cols * sizeof(int32_t)));

  std::atomic<bool> all_suit = true;
  ParallelFor(threads, filters.points(), [&](int64_t point, int) {
    if (point == 0) return SetPoint(first, layout, point, filters);
    Int16Form form;
    if (const std::shared_ptr<void> memory = all_suit ? RoundSideBySide(points[point], filters, form) : nullptr) {
      SetPoint(form, layout, point, filters);
    } else {
      all_suit = false;
    }
  });
  if (!all_suit) return std::nullopt;
  return filters;
}

}  // namespace caffe2_lite::simd::winograd
