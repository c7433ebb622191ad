// The sizes that --dims gives to a model's free dimensions.
#pragma once

#include <vector>

#include "predictor/calls/blob_types.h"

namespace caffe2_lite::cli {

// Throws UsageError if the flag is malformed.
DimensionSizes GivenDimensions();

// Throws unless each is a dimension of some input.
void CheckNames(const DimensionSizes& sizes, const std::vector<ValueInfo>& inputs);

}  // namespace caffe2_lite::cli
