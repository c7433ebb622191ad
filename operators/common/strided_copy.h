// Moving elements of any type between strided views.
#pragma once

#include <cstdint>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/strided_loop.h"

namespace caffe2_lite {

// Where a view's elements lie in a buffer, counted in elements.
struct View {
  Shape strides;
  int64_t offset = 0;
};

// A copy of `shape` elements from one view to another, prepared once.
class StridedCopy {
 public:
  StridedCopy(DType dtype, ShapeView shape, const View& from, const View& to);
  // Into a dense tensor.
  StridedCopy(DType dtype, ShapeView shape, const View& from) : StridedCopy(dtype, shape, from, {StridesOf(shape)}) {}

  // The buffers must not overlap.
  void operator()(const void* from, void* to, int threads) const;

 private:
  using CopyRow = void (*)(const void* from, int64_t from_step, void* to, int64_t to_step, int64_t count);

  StridedLoop loop_;
  int64_t width_;
  int64_t from_offset_;
  int64_t to_offset_;
  CopyRow copy_row_;
};

// The kernel that copies a view of input 0, which has this shape, to output 0.
Kernel CopyViewKernel(DType dtype, ShapeView shape, const View& view);

// Writes `count` copies of the element at `value`.
void FillElements(DType dtype, const void* value, void* to, int64_t count);

}  // namespace caffe2_lite
