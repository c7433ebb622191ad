// ElementwiseChain applies several element-wise operators, each to inputs of the chain and to the results of earlier
// ones, in one pass over memory. On a device, a link reads no result but that of the link before.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

// As many as one launch of a device's kernel has room for.
constexpr int kMaxChainInputs = 8;
constexpr int kMaxChainLinks = 8;

struct ChainLink {
  static constexpr int kLeftOut = -1;
  static constexpr int kCarried = -2;  // The result of the link before. Each lower number goes one link further back.

  std::string type;
  Args args;
  std::vector<int> inputs;  // Each is one of those, or an input of the chain.
  std::string name = {};    // For messages.
};

// The argument is a net, so that it reads like one.
Args ElementwiseChainArgs(std::span<const ChainLink> links);
std::vector<ChainLink> LinksOf(const Args& chain);

}  // namespace caffe2_lite
