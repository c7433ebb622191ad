#pragma once

#include <vector>

#include "onnx_import/onnx_model.h"

namespace caffe2_lite {

// The graph's nodes, each after those whose outputs it or its subgraphs read. An order that is already right is kept.
// Throws if there is a cycle or a name has two sources. A name that has none is taken to come from an outer graph.
std::vector<const OnnxNode*> SortNodes(const OnnxGraph& graph);

}  // namespace caffe2_lite
