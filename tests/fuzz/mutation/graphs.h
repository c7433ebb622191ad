// Structure-aware mutation of serialised graphs. A mutation returns nothing if the bytes do not parse. A target
// has each graph that ran remembered, for later mutations to draw on.
#pragma once

#include <string>
#include <string_view>

#include "tests/fuzz/mutation/dice.h"

namespace caffe2_lite::fuzz {

// A ModelProto. An initializer that is also an input stands for a feed.
std::string MutateOnnx(std::string_view bytes, Dice& dice);
void RememberOnnx(std::string_view bytes);

// An Argument, whose `nets` are the init net and the predict net, and whose `tensors` are read by them. Those that
// `strings` names are fed, and the others are constant.
std::string MutateNets(std::string_view bytes, Dice& dice);
void RememberNets(std::string_view bytes);

}  // namespace caffe2_lite::fuzz
