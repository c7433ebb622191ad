// The sizes that --dims gives to a model's free dimensions.
#pragma once

#include "caffe2_lite/base/value_infos.h"

namespace caffe2_lite::cli {

// Throws UsageError if the flag is malformed.
DimensionSizes GivenDimensions();

}  // namespace caffe2_lite::cli
