// The operands of ChannelsLastConvChain. Its last convolution has those of a ChannelsLastConv. Each earlier one adds
// its W, B? and Z? after them, and its arguments with one more "previous." before their names.
#pragma once

#include <string>

#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

constexpr int kInputsPerLink = 3;

// The arguments of the chain in which the convolution at `location` follows `previous`, a convolution or a chain.
Args ChainArgs(const Args& previous, Args last, std::string location);

}  // namespace caffe2_lite
