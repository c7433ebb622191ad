#pragma once

#include "caffe2_lite/base/value_infos.h"

namespace caffe2_lite {

// A tensor that suits a declared input, the same for the same seed and name. A free dimension that `sizes` does not
// name is 1. Floats are uniform in [0, 1), and integers and booleans are 1, which suits a token, a mask and a length
// alike. Throws if the declaration does not say enough.
Tensor MakeUpInput(const ValueInfo& input, const DimensionSizes& sizes, uint32_t seed);

}  // namespace caffe2_lite
