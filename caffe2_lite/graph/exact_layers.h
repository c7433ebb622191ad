// Which operators Options::keep_exact stands for.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

struct Node;

// Whether it multiplies matrices or convolves, as a recurrence does too.
bool IsProduct(const Op& op);

// The names of the net's operators and of their outputs, in subnets too. They come in order, and may repeat.
std::vector<std::string> LayerNames(const Net& net);

// For each of the net's own operators, whether the patterns keep it exact. They do if one matches its name or an
// output's. A fused layer is shown under the name of its last result, so they also do if its result only goes to such
// an operator that finishes a layer, as a bias, a normalisation by channel, an activation or a Reshape does. Any
// part of an activation that is spelt out stands for all of it.
std::vector<bool> KeptExact(const Net& net, std::span<const std::string> patterns);

// Makes `fused` exact if any of the nodes whose work it does is.
void InheritExactness(Node& fused, std::initializer_list<const Node*> members);

}  // namespace caffe2_lite
