#pragma once

#include "operators/common/strided_copy.h"
#include "operators/cuda/kernels/movement.h"
#include "operators/cuda/request.h"

namespace caffe2_lite::cuda {

// Copies `shape` elements from one view to another.
CopyView CopyBetween(DType dtype, const Shape& shape, const View& from, const View& to);

// Copies a dense tensor, or fills it with zeros.
CopyView CopyWhole(const TensorInfo& info);

}  // namespace caffe2_lite::cuda
