#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "caffe2_lite/tensor.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite::cli {

// The sizes of named dimensions, such as "batch".
using DimensionSizes = std::map<std::string, int64_t>;

// A tensor that suits a declared input, the same every time. A free dimension that `sizes` does not name is 1. Floats
// are uniform in [0, 1), and integers and booleans are 1, which suits a token, a mask and a length alike. Throws if the
// declaration does not say enough.
Tensor MakeUpInput(const ValueInfo& input, const DimensionSizes& sizes);

}  // namespace caffe2_lite::cli
