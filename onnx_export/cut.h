#pragma once

#include <span>
#include <string>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// The operators of both nets that lead from `feeds` to `fetches`, as one net in which every name is written once, in
// any scope. Its outputs are the fetches, and its inputs are those that it needs, fed or not.
//
// A name stays with its last value, or with the fed one. Any other value of it gets the name with a number.
Net CutModel(const NetPair& nets, std::span<const std::string> feeds, std::span<const std::string> fetches);

}  // namespace caffe2_lite
