// What the Gather and Scatter operators share. Each first turns its indices into checked offsets into the data, and
// then moves the slice of elements at each offset.
#pragma once

#include <cstdint>
#include <functional>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/strided_loop.h"

namespace caffe2_lite {

// The slices that are located at a time, so that their offsets stay in the first-level cache.
constexpr int64_t kSlicesPerBlock = 512;

// The slices of the data that the indices select.
struct Selection {
  int64_t count;         // Of slices.
  int64_t slice_length;  // In elements.
  Shape shape;           // Of the slices, laid end to end.
  // Writes the element offsets of the slices [begin, end). A negative index counts from the end. Throws if one is out
  // of range. Any two slices are the same or do not overlap.
  std::function<void(const void* indices, int64_t begin, int64_t end, int64_t* offsets)> locate;
  // Each so many slices are a group, and no slice is in two groups.
  int64_t group = count;

  // Writes the offsets of all the slices.
  void LocateAll(const void* indices, int64_t* offsets, int threads) const;
};

// An axis of the data that indices point into.
struct IndexedAxis {
  IndexedAxis(const Shape& data, int axis) : number(axis), length(data[axis]), stride(StridesOf(data)[axis]) {}

  // The element offset that an index stands for.
  int64_t Offset(int64_t index) const {
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(length)) [[unlikely]] {
      if (index >= 0 || index < -length) Refuse(index, number, length);
      index += length;
    }
    return index * stride;
  }

  [[noreturn]] static void Refuse(int64_t index, int number, int64_t length);

  int number;
  int64_t length;
  int64_t stride;
};

// Elements of the data, each of which has its place along one axis from an index, and along the others from a loop.
class IndexedElements {
 public:
  // As in GatherElements, where each index replaces its own coordinate along `axis`. The indices count as tiled so many
  // `repeats` along each axis, or as they are if that is empty.
  static IndexedElements Paired(const Shape& data, int64_t axis, const TensorInfo& indices, Shape repeats = {});
  // As in Gather, where each index picks a position along `axis`.
  static IndexedElements Picked(const Shape& data, int64_t axis, const TensorInfo& indices);

  const Shape& shape() const { return shape_; }
  // Its operands are the data and the indices.
  const StridedLoop& loop() const { return loop_; }
  const IndexedAxis& axis() const { return axis_; }
  DType index_type() const { return index_type_; }

  // How many consecutive elements have one index, and are consecutive in the data too.
  int64_t LongestSlice() const;
  // `slice_length` must divide the longest.
  Selection Select(int64_t slice_length) const;

 private:
  IndexedElements(Shape shape, StridedLoop loop, const IndexedAxis& axis, DType index_type);

  Shape shape_;
  StridedLoop loop_;
  IndexedAxis axis_;
  DType index_type_;
};

// These have the data in input 0 and the indices in input 1.

// Each index picks a position along `axis`. The result describes the first position of the axes before that one.
Selection SelectAlongAxis(const PrepareContext& ctx, int axis);

// The last axis of the indices holds coordinates, which follow the `batch_dims` axes that the two inputs share.
Selection SelectByCoordinates(const PrepareContext& ctx, int64_t batch_dims);

// Each index replaces its own coordinate along `axis`, once the indices have been through an Expand to the shape in
// input `sizes`, or through a Tile by those repeats.
IndexedElements PairRepeated(const PrepareContext& ctx, int64_t axis, int sizes, bool is_tile);

}  // namespace caffe2_lite
