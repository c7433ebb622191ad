#pragma once

#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// Moves whatever depends only on weights to an init net. `model` writes each name once, and its `input_info` lists its
// inputs; one that it writes as well has a default, and counts as a weight.
NetPair SplitNets(Net model);

}  // namespace caffe2_lite
