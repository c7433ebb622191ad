#pragma once

#include <map>
#include <string>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// See Predictor::Append. In each net the operators of `base` come first, unchanged.
// `expected` says what is known of a blob of `base`.
NetPair AppendNets(const NetPair& base, const NetPair& head, const std::map<std::string, std::string>& inputs,
                   FunctionRef<const ValueInfo&(const std::string&)> expected);

}  // namespace caffe2_lite
