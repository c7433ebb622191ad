// Nets written by Caffe2 itself. An operator without a domain has the meaning that Caffe2 gave it.
#pragma once

#include <algorithm>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

inline bool IsCaffe2(const Op& op) { return op.domain.empty(); }
inline bool HasCaffe2Ops(const Net& net) { return std::ranges::any_of(net.ops, IsCaffe2); }

}  // namespace caffe2_lite
