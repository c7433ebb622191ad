#pragma once

#include <cstdint>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/lines.h"

namespace caffe2_lite {

// Cuts the lines along an axis into tiles for threads and caches. They depend only on the shape. A tile has at most
// Lines::kMaxCount lines, unless `min_width` is larger.
class LineTiles {
 public:
  struct Tile {
    simd::Lines lines;
    int64_t group;   // The position of the first line before the axis,
    int64_t column;  // and after it.
    int64_t line;    // Its number among all lines.
    int64_t offset;  // Of its first element.
  };

  // A tile has about `elements`, which should pay for another thread. But memory is read in runs that are as long as a
  // tile is wide, so it is at least `min_width` wide where it can be.
  LineTiles(const AxisSplit& split, int64_t elements, int64_t min_width);

  int64_t size() const { return size_; }
  Tile operator[](int64_t index) const;

  void ForEach(int threads, FunctionRef<void(const Tile&)> body) const;

 private:
  AxisSplit split_;
  int64_t width_ = 0;
  int64_t across_ = 0;  // The tiles side by side.
  int64_t groups_ = 0;
  int64_t size_ = 0;
  int64_t grain_ = 1;
};

}  // namespace caffe2_lite
