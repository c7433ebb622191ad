#include "operators/common/strided_layout.h"

#include <ranges>
#include <utility>

namespace caffe2_lite {

StridedLayout::StridedLayout(Shape shape, Loops loops, int64_t offset)
    : shape_(std::move(shape)), loops_(std::move(loops)), offset_(offset) {
  if (NumElements(shape_) == 0) {
    loops_.clear();
    offset_ = 0;
  }
  size_t kept = 0;
  for (const Loop loop : loops_) {
    if (loop.length == 1) continue;
    if (kept > 0 && loops_[kept - 1].stride == loop.length * loop.stride) {
      loops_[kept - 1] = {loops_[kept - 1].length * loop.length, loop.stride};
    } else {
      loops_[kept++] = loop;
    }
  }
  loops_.resize(kept);
}

StridedLayout StridedLayout::WithStrides(const Shape& shape, ShapeView strides) {
  Loops loops(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) loops[i] = {shape[i], strides[i]};
  return {shape, std::move(loops), 0};
}

int64_t StridedLayout::OffsetOf(int64_t position) const {
  int64_t offset = offset_;
  for (const Loop& loop : std::views::reverse(loops_)) {
    offset += position % loop.length * loop.stride;
    position /= loop.length;
  }
  return offset;
}

void StridedLayout::Axes::AppendTo(Loops& to, size_t axis) const {
  for (size_t i = starts[axis]; i < starts[axis + 1]; ++i) to.push_back(loops[i]);
}

std::optional<StridedLayout::Axes> StridedLayout::CutAtAxes() const {
  Axes axes = {loops_, std::vector<size_t>(shape_.size() + 1)};
  if (loops_.empty()) return axes;
  size_t next = 0;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    for (int64_t left = shape_[axis]; left > 1; left /= axes.loops[next++].length) {
      const Loop loop = axes.loops[next];
      if (left % loop.length == 0) continue;
      if (loop.length % left != 0) return {};
      axes.loops[next].length = loop.length / left;
      axes.loops.insert(axes.loops.begin() + static_cast<ptrdiff_t>(next), {left, loop.length / left * loop.stride});
    }
    axes.starts[axis + 1] = next;
  }
  return axes;
}

std::optional<Shape> StridedLayout::LastStrides(size_t count) const {
  const std::optional<Axes> axes = CutAtAxes();
  if (!axes || count > shape_.size()) return {};
  Shape strides(count);
  for (size_t i = 0, axis = shape_.size() - count; i < count; ++i, ++axis) {
    const size_t loops = axes->starts[axis + 1] - axes->starts[axis];
    if (loops > 1) return {};
    if (loops == 1) strides[i] = axes->loops[axes->starts[axis]].stride;
  }
  return strides;
}

std::optional<StridedLayout> StridedLayout::Transposed(ShapeView perm) const {
  Shape shape = Permute(shape_, perm);
  const std::optional<Axes> axes = CutAtAxes();
  if (!axes) return {};
  Loops loops;
  loops.reserve(axes->loops.size());
  for (const int64_t axis : perm) axes->AppendTo(loops, axis);
  return StridedLayout(std::move(shape), std::move(loops), offset_);
}

std::optional<StridedLayout> StridedLayout::Expanded(const Shape& shape) const {
  if (NumElements(shape) == NumElements(shape_)) return Reshaped(shape);
  const std::optional<Axes> axes = CutAtAxes();
  if (!axes) return {};
  Loops loops;
  const size_t added = shape.size() - shape_.size();
  for (size_t i = 0; i < shape.size(); ++i) {
    if (i < added || shape_[i - added] == 1) {
      loops.push_back({shape[i], 0});
    } else {
      axes->AppendTo(loops, i - added);
    }
  }
  return StridedLayout(shape, std::move(loops), offset_);
}

std::optional<StridedLayout> StridedLayout::Sliced(int axis, int64_t first, int64_t count, int64_t step) const {
  if (first == 0 && count == shape_[axis]) return *this;
  Shape shape = shape_;
  shape[axis] = count;
  if (NumElements(shape) == 0) return StridedLayout(shape);
  std::optional<Axes> axes = CutAtAxes();
  if (!axes || axes->starts[axis + 1] != axes->starts[axis] + 1) return {};
  Loop& loop = axes->loops[axes->starts[axis]];
  const int64_t offset = offset_ + first * loop.stride;
  loop = {count, loop.stride * step};
  return StridedLayout(std::move(shape), std::move(axes->loops), offset);
}

}  // namespace caffe2_lite
