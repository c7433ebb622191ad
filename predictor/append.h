#pragma once

#include <map>
#include <string>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// See Predictor::Append. In each net the operators of `base` come first, unchanged.
NetPair AppendNets(const NetPair& base, const NetPair& head, const std::map<std::string, std::string>& inputs);

}  // namespace caffe2_lite
