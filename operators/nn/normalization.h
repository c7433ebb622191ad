#pragma once

#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

// What every normalisation adds to its variance.
inline float EpsilonArgument(const Args& args) { return args.Float("epsilon", 1e-5F); }

}  // namespace caffe2_lite
