// From a net to an ONNX file. docs/export.md describes the result.
#pragma once

#include <cstddef>
#include <filesystem>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// Leaves room for the graph within protobuf's limit of 2 GB.
constexpr size_t kMaxInlineOnnxBytes = size_t{1900} << 20;

// `net` comes from CutModel, and declares its inputs and outputs. If its weights take more than `inline_limit` bytes,
// they go into the file PATH.data. Operators that cannot be exported are listed in one error.
void WriteOnnx(const Net& net, const std::filesystem::path& path, size_t inline_limit = kMaxInlineOnnxBytes);

}  // namespace caffe2_lite
