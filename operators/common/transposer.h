#pragma once

#include <functional>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite {

// A transpose prepared for one shape: output axis i is input axis perm[i].
class Transposer {
 public:
  // Throws unless `perm` is a permutation of the axes.
  Transposer(DType dtype, ShapeView shape, ShapeView perm, bool tuned);

  // The buffers must not overlap.
  void operator()(const void* from, void* to, int threads) const { run_(from, to, threads); }

 private:
  std::function<void(const void* from, void* to, int threads)> run_;
};

// Whether the transpose leaves every element where it is, because it moves only axes of size 1.
bool TransposeIsReshape(ShapeView shape, ShapeView perm);

}  // namespace caffe2_lite
