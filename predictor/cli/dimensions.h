// The sizes that --dims gives to a model's free dimensions.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "caffe2_lite/tensor.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite::cli {

// By name, such as "batch".
using DimensionSizes = std::map<std::string, int64_t>;

// Throws UsageError if the flag is malformed.
DimensionSizes GivenDimensions();

// Throws unless each is a dimension of some input.
void CheckNames(const DimensionSizes& sizes, const std::vector<ValueInfo>& inputs);

// The shape of an input that declares its rank. A free dimension that `sizes` does not name is 1.
Shape ShapeOf(const ValueInfo& input, const DimensionSizes& sizes);

}  // namespace caffe2_lite::cli
