// What the Gather and Scatter operators share. Each first turns its indices into checked offsets into the data, and
// then moves the slice of elements at each offset.
#pragma once

#include <cstdint>
#include <functional>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// The slices of input 0, the data, that input 1, the indices, selects.
struct Selection {
  int64_t count;         // Of slices.
  int64_t slice_length;  // In elements.
  Shape shape;           // Of the slices, laid end to end.
  // Writes the element offset of each slice. A negative index counts from the end. Throws if one is out of range.
  std::function<void(const void* indices, int64_t* offsets)> locate;
};

// Each index picks a position along `axis`. The result describes the first position of the axes before that one.
Selection SelectAlongAxis(const PrepareContext& ctx, int axis);

// Each index replaces its own coordinate along `axis`.
Selection SelectElements(const PrepareContext& ctx, int64_t axis);

// The last axis of the indices holds coordinates, which follow the `batch_dims` axes that the two inputs share.
Selection SelectByCoordinates(const PrepareContext& ctx, int64_t batch_dims);

// Copies `length` elements from each of `count` offsets, and lays them end to end.
using GatherFn = void (*)(const void* data, const int64_t* offsets, int64_t count, int64_t length, void* to);
GatherFn SelectGather(DType dtype);

}  // namespace caffe2_lite
