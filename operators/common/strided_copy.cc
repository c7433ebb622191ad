#include "operators/common/strided_copy.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"

namespace caffe2_lite {
namespace {

// A smaller copy is done before a better plan for it would be made.
constexpr int64_t kFewestToPlan = 256;
// A longer row stays a part of the loop, where threads can share it.
constexpr int64_t kLongestRow = kElementsPerTask / 8;
// The most rows in a cell, and the most bytes.
constexpr int64_t kCellRows = 16;
constexpr int64_t kCellBytes = 256;
// As many cells as stay in the first-level cache while each of their rows is copied.
constexpr int64_t kCellsPerBlock = 64;

StridedLoop LoopOver(std::span<const StridedLoop::Axis> axes) {
  Shape shape;
  std::vector<Shape> strides(2);
  for (const StridedLoop::Axis& axis : axes) {
    shape.push_back(axis.length);
    for (const int side : {0, 1}) strides[side].push_back(axis.strides[side]);
  }
  return {shape, strides};
}

}  // namespace

StridedCopy::StridedCopy(DType dtype, ShapeView shape, const View& from, const View& to)
    : loop_(shape, {from.strides, to.strides}), rows_(dtype, 1), origin_{from.offset, to.offset} {
  std::span<const StridedLoop::Axis> axes = loop_.axes();
  if (loop_.size() < kFewestToPlan || axes.size() == 1) return;
  const StridedLoop::Axis row = axes.back();
  const StridedLoop::Offsets next = axes[axes.size() - 2].strides;
  const bool is_short = row.strides[1] == 1 && row.length <= kLongestRow;
  if (is_short && row.strides[0] == 0 && next[0] == 1 && next[1] == row.length) repeat_ = SelectRepeat(dtype);
  if (is_short && (row.strides[0] == 1 || repeat_ != nullptr)) {
    rows_ = RowCopier(dtype, row.length);
    axes = axes.first(axes.size() - 1);
  }
  std::vector<Place> cell = {origin_};
  for (; axes.size() > 1 && repeat_ == nullptr; axes = axes.first(axes.size() - 1)) {
    const auto& [length, strides] = axes.back();
    const int64_t rows = std::ssize(cell) * length;
    if (rows > kCellRows || rows * rows_.length() * rows_.width() > kCellBytes) break;
    std::vector<Place> larger;
    for (int64_t i = 0; i < length; ++i) {
      for (const Place& place : cell) larger.push_back({place.from + i * strides[0], place.to + i * strides[1]});
    }
    cell = std::move(larger);
  }
  if (cell.size() > 1) cell_ = std::move(cell);
  if (axes.size() < loop_.axes().size()) loop_ = LoopOver(axes);
}

void StridedCopy::operator()(const void* from, void* to, int threads) const {
  const std::span<const Place> cell = cell_.empty() ? std::span(&origin_, 1) : cell_;
  const int64_t block = cell_.empty() ? loop_.size() : kCellsPerBlock;
  const int64_t grain = kElementsPerTask / (rows_.length() * std::ssize(cell));
  ParallelForRanges(threads, loop_.size(), grain, [&](int64_t begin, int64_t end) {
    const StridedLoop::Offsets steps = loop_.steps();
    loop_.ForEachRow(begin, end, [&](int64_t, int64_t count, const StridedLoop::Offsets& offsets) {
      for (int64_t i = 0; i < count; i += block) {
        for (const Place& place : cell) {
          const void* const source = AddBytes(from, (place.from + offsets[0] + i * steps[0]) * rows_.width());
          void* const target = AddBytes(to, (place.to + offsets[1] + i * steps[1]) * rows_.width());
          repeat_ != nullptr ? repeat_(source, count, rows_.length(), target)
                             : rows_.Strided(source, steps[0], target, steps[1], std::min(block, count - i));
        }
      }
    });
  });
}

Kernel CopyViewKernel(DType dtype, ShapeView shape, const View& view) {
  return [copy = StridedCopy(dtype, shape, view)](const RunContext& run) { copy(run.In(0), run.Out(0), run.threads); };
}

}  // namespace caffe2_lite
