// Copying many rows of one length. The way to copy a row is chosen once for all of them, so a short one costs a load
// and a store, and not a call.
#pragma once

#include <cstdint>

#include "caffe2_lite/dtype.h"

namespace caffe2_lite {

// Lengths, strides and offsets count elements. The rows are copied in order, and none may overlap its own source.
class RowCopier {
 public:
  RowCopier(DType dtype, int64_t length);

  int64_t length() const { return length_; }
  int64_t width() const { return width_; }

  // A stride may be zero or negative.
  void Strided(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t count) const;
  // Lays the rows end to end.
  void Gather(const void* from, const int64_t* offsets, void* to, int64_t count) const;
  void Move(const void* from, const int64_t* from_offsets, void* to, const int64_t* to_offsets, int64_t count) const;

 private:
  // Calls `body(copy)`, where `copy(from, to)` copies one row.
  template <class Body>
  void WithCopy(const Body& body) const;

  DType dtype_;
  int64_t length_;
  int64_t width_;
};

// Writes `count` copies of the element at `value`.
void FillElements(DType dtype, const void* value, void* to, int64_t count);

// Writes each of `count` elements so many `times` in a row, which must be at least one.
using RepeatFn = void (*)(const void* from, int64_t count, int64_t times, void* to);
RepeatFn SelectRepeat(DType dtype);

}  // namespace caffe2_lite
