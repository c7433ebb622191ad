#pragma once

#include <string_view>

#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

// Whether an operator, or any in its subnets, may give another result on the same inputs.
bool IsRandom(std::string_view type, const Args& args);

}  // namespace caffe2_lite
