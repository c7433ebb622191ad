// Structure-aware mutation of serialised graphs. Each function returns nothing if the bytes do not parse.
#pragma once

#include <string>
#include <string_view>

#include "tests/fuzz/mutation/dice.h"

namespace caffe2_lite::fuzz {

// A ModelProto. An initializer that is also an input stands for a feed.
std::string MutateOnnx(std::string_view bytes, Dice& dice);

// An Argument, whose `nets` are the init net and the predict net, and whose `tensors` are read by them. Those that
// `strings` names are fed, and the others are constant.
std::string MutateNets(std::string_view bytes, Dice& dice);

}  // namespace caffe2_lite::fuzz
