// Axis rules for operators whose first two inputs are data and indices.
#pragma once

#include <cstdint>

#include "caffe2_lite/graph/axis_rule.h"

namespace caffe2_lite {

// These two are for data that has its positions along an axis that is indexed.
//
// Whether the indices count through the positions and pick the same of each, as `x[arange(batch), ...]` does. They are
// tuples of so many `coordinates`, of which the one at `which` is for that axis.
bool PicksOwnPositions(const AxisContext& ctx, int64_t coordinates, int64_t which);
// Whether they pick the same of the last position, however many there are.
bool PicksLastPosition(const AxisContext& ctx);

// The rule of an operator that pairs each index with the element of the data that has its place on all axes but `axis`.
void PairsElements(AxisContext& ctx, int64_t axis);

}  // namespace caffe2_lite
