#include "operators/common/line_tiles.h"

#include <algorithm>

#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {

LineTiles::LineTiles(const AxisSplit& split, int64_t elements, int64_t min_width) : split_(split) {
  constexpr int64_t kWidestVector = 16;
  if (split.outer == 0 || split.inner == 0) return;
  const int64_t length = std::max<int64_t>(split.length, 1);
  const int64_t lines = std::clamp<int64_t>(elements / length, 1, simd::Lines::kMaxCount);
  const int64_t even_width = CeilDiv(split.inner, CeilDiv(split.inner, std::max(lines, min_width)));
  width_ = std::min(split.inner, RoundUp(even_width, kWidestVector));
  across_ = CeilDiv(split.inner, width_);
  groups_ = across_ == 1 ? std::max<int64_t>(lines / width_, 1) : 1;
  size_ = CeilDiv(split.outer, groups_) * across_;
  grain_ = elements / length / (groups_ * width_);
}

LineTiles::Tile LineTiles::operator[](int64_t index) const {
  const auto [outer, length, inner] = split_;
  const int64_t group = index / across_ * groups_;
  const int64_t column = index % across_ * width_;
  return {.lines = {std::min(groups_, outer - group), length * inner, length, inner, std::min(width_, inner - column)},
          .group = group,
          .column = column,
          .line = group * inner + column,
          .offset = group * length * inner + column};
}

void LineTiles::ForEach(int threads, FunctionRef<void(const Tile&)> body) const {
  ParallelForRanges(threads, size_, grain_, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body((*this)[i]);
  });
}

}  // namespace caffe2_lite
