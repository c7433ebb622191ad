// Where the elements of a tensor lie in the memory of another, through any chain of views.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite {

// The elements, in row-major order, are those that a nest of strided loops visits. The loops need not be the axes, so
// any reshape is possible, even one that merges an axis with the one that repeats it. The other views are possible if
// each axis is made of whole loops, once a loop has been cut in two where that helps. Otherwise they give nothing.
class StridedLayout {
 public:
  struct Loop {
    int64_t length;
    int64_t stride;
  };
  using Loops = std::vector<Loop>;  // The outermost first. None has length 1, and an empty tensor has none.

  // Dense.
  explicit StridedLayout(const Shape& shape) : StridedLayout(shape, {{NumElements(shape), 1}}, 0) {}
  // The loops must visit as many elements as the shape has.
  StridedLayout(Shape shape, Loops loops, int64_t offset);
  static StridedLayout WithStrides(const Shape& shape, ShapeView strides);

  const Shape& shape() const { return shape_; }
  const Loops& loops() const { return loops_; }
  int64_t offset() const { return offset_; }
  bool IsContiguous() const { return loops_.empty() || (loops_.size() == 1 && loops_[0].stride == 1); }

  // The offset of the element at this row-major position.
  int64_t OffsetOf(int64_t position) const;
  // The strides of the last `count` axes, if each has one. An axis of size 1 has stride 0.
  std::optional<Shape> LastStrides(size_t count) const;

  // The arguments must be valid.
  StridedLayout Reshaped(Shape shape) const { return {std::move(shape), loops_, offset_}; }
  std::optional<StridedLayout> Transposed(ShapeView perm) const;
  std::optional<StridedLayout> Expanded(const Shape& shape) const;
  // Also gives nothing if the axis is made of several loops.
  std::optional<StridedLayout> Sliced(int axis, int64_t first, int64_t count, int64_t step = 1) const;

 private:
  // The loops, cut so that those of axis i are [starts[i], starts[i + 1]).
  struct Axes {
    void AppendTo(Loops& to, size_t axis) const;

    Loops loops;
    std::vector<size_t> starts;
  };
  std::optional<Axes> CutAtAxes() const;

  Shape shape_;
  Loops loops_;
  int64_t offset_;
};

}  // namespace caffe2_lite
