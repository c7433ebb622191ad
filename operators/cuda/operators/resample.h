#pragma once

#include <vector>

#include "operators/cuda/kernels/movement.h"
#include "operators/cuda/request.h"
#include "operators/tensor/remap.h"

namespace caffe2_lite::cuda {

// Remap, on the GPU.
class Remapper {
 public:
  Remapper(const Request& request, const TensorInfo& input, const Shape& output, const std::vector<bool>& mapped,
           Remap::SourceFn source);

  // A null fill is zero.
  void operator()(const RunContext& run, const void* from, const void* fill, void* to) const;

 private:
  RemapAxes kernel_;
  Tensor tables_;
};

}  // namespace caffe2_lite::cuda
