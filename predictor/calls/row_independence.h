#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/graph/build_graph.h"

namespace caffe2_lite {

// Nothing if it is proved that each result has an entry of its first axis for each row of the feeds, and that a row
// gets what it would alone in a call of any of these numbers of rows. Otherwise why not. `feeds` have any number.
std::optional<std::string> WhyRowsMix(const GraphRequest& request, std::span<const Blob* const> feeds,
                                      std::vector<int64_t> counts);

}  // namespace caffe2_lite
