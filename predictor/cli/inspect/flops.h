#pragma once

#include <optional>

#include "caffe2_lite/execution/shape_inference.h"

namespace caffe2_lite::cli {

// Two for each multiplication of a convolution or a matrix product as it is written, and none for any other operator.
// Nothing if the count depends on what is not known. `shapes` must have seen the operator.
std::optional<double> FlopsOf(const Op& op, const ShapeInference& shapes);

}  // namespace caffe2_lite::cli
