// Which operators of a net have to do with given blobs. Each function returns positions, in order.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// Those that must run to give `fetches`, when `feeds` stand in for the last writes of their names.
std::vector<size_t> OpsNeededFor(const Net& net, std::span<const std::string> feeds,
                                 std::span<const std::string> fetches);

// Those that bring the results of an earlier run up to date, after a change to the operators at `changed`.
std::vector<size_t> OpsAffectedBy(const Net& net, std::span<const size_t> changed);

}  // namespace caffe2_lite
