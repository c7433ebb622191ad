// Moving elements of any type between strided views.
#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/row_copier.h"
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
  struct Place {
    int64_t from;
    int64_t to;
  };

  // The loop visits cells, and a cell is one contiguous row or, where the innermost axes are short, a few. Each row of
  // a cell is then copied for many cells at once, so that no loop is short.
  StridedLoop loop_;
  RowCopier rows_;
  Place origin_;
  std::vector<Place> cell_;    // The rows of the first cell. Empty if it has just one.
  RepeatFn repeat_ = nullptr;  // Set if a row repeats one element, and the next row the next element.
};

// The kernel that copies a view of input 0, which has this shape, to output 0.
Kernel CopyViewKernel(DType dtype, ShapeView shape, const View& view);

}  // namespace caffe2_lite
