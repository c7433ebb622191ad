// Ranks and element types that follow without shapes. They let other rewrites rule out the cases in which they would be
// wrong.
#pragma once

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// Fills in what it can of the node's outputs. An operator that it does not know merely leaves them unknown.
void Annotate(Node& node);

}  // namespace caffe2_lite
