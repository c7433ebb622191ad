#pragma once

#include "operators/cuda/kernels/map.h"
#include "operators/cuda/request.h"

namespace caffe2_lite::cuda {

// Adds a bias [channels] along one axis of a float tensor, in place.
class BiasAdder {
 public:
  BiasAdder(const TensorInfo& y, int axis);

  // Does nothing if `bias` is null.
  void operator()(const RunContext& run, const void* bias, void* y) const;

 private:
  Map<float> kernel_ = {};
};

}  // namespace caffe2_lite::cuda
