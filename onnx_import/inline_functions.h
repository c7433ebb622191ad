#pragma once

#include "caffe2_lite/translation/unique_names.h"
#include "onnx_import/onnx_model.h"

namespace caffe2_lite {

// The model's graph with each call of one of its functions replaced by the body, whose blobs are named "CALL/NAME".
// Throws if a function calls itself, or if the bodies grow out of bounds.
OnnxGraph InlineFunctions(OnnxModel model, UniqueNames& names);

}  // namespace caffe2_lite
