// Nets written by Caffe2 itself. An operator without a domain has the meaning that Caffe2 gave it.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

inline bool IsCaffe2(const Op& op) { return op.domain.empty(); }
inline bool HasCaffe2Ops(const Net& net) { return std::ranges::any_of(net.ops, IsCaffe2); }

// These replace each Caffe2 operator with native ones, and keep every name. They are defined beside the operators.

// Also declares the inputs that the init net fills with a dummy. Operators that cannot be lowered are listed in one
// error, or else in `problems`, and then stay as they are.
NetPair LowerCaffe2(NetPair nets, std::vector<std::string>* problems = nullptr);

// The result is right as long as `weights` keep their shapes.
Net LowerCaffe2(Net net, const TensorMap& weights);

}  // namespace caffe2_lite
