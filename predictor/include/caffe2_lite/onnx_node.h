#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/options.h"

namespace caffe2_lite {

// Runs one serialised ONNX NodeProto. There is an input for each input that the node names, and a result for each
// output that it names, in order. `opset` is the version of the default domain, by default the newest. Other domains
// have their newest version.
std::vector<Blob> RunOnnxNode(std::string_view node, const std::vector<Blob>& inputs, std::optional<int64_t> opset = {},
                              const Options& options = {});

}  // namespace caffe2_lite
