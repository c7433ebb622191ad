// Telling a Caffe2 model's inputs from its weights. Its nets list both alike, and the init net may fill both.
#pragma once

#include <vector>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite::caffe2 {

// Where the nets leave it open whether a blob is an input or a weight, it is an input with a default.
std::vector<ValueInfo> FindInputs(const NetPair& nets);

}  // namespace caffe2_lite::caffe2
