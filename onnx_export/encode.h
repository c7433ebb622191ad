#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite::onnx_export {

// Writes a net that ExportOps has made as a ModelProto. See WriteOnnx.
void WriteModel(const Net& graph, int64_t opset, const std::filesystem::path& path, size_t inline_limit);

}  // namespace caffe2_lite::onnx_export
