#pragma once

#include "caffe2_lite/memory/byte_range.h"
#include "onnx_import/onnx_model.h"

namespace caffe2_lite {

class FileSet;

// Reads a serialised ModelProto and all its tensors. `files` are those beside it, or null.
OnnxModel DecodeModel(const ByteRange& bytes, FileSet* files);

}  // namespace caffe2_lite
