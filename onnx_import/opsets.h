// The versions of ONNX's domains that this release knows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/error.h"
#include "onnx_import/onnx_model.h"

namespace caffe2_lite {

// Nothing for a domain that is not ONNX's. The default one is "".
std::optional<int64_t> NewestOpset(std::string_view domain);

// A problem for each domain in which a node of the graph, or of its subgraphs, has a newer opset.
std::vector<Error> FindNewerOpsets(const OnnxGraph& graph);

}  // namespace caffe2_lite
