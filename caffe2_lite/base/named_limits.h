// Limits as the command line and Python spell them.
#pragma once

#include <chrono>
#include <string_view>

#include "caffe2_lite/options.h"

namespace caffe2_lite {

// A name is that of a member, and the time is in seconds. Throws for any other name, and for a value that does not fit.
void SetLimit(Limits& limits, std::string_view name, double value);

// Rounds up, and makes a century of anything longer. Throws unless it is a number.
std::chrono::nanoseconds FromSeconds(double seconds);

}  // namespace caffe2_lite
