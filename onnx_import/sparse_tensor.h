#pragma once

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// The dense form of a SparseTensorProto. `indices` holds, for each of `values`, a flat position or a row of
// coordinates.
Tensor Densify(const Shape& shape, const Tensor& indices, const Tensor& values);

}  // namespace caffe2_lite
