// What an ONNX model says about itself, out of its messages and into them.
#pragma once

#include "caffe2_lite/net/net.h"

namespace onnx {
class ModelProto;
}

namespace caffe2_lite {

Metadata DecodeMetadata(const onnx::ModelProto& model);

// The model must have its inputs and outputs already. It keeps its IR version, and whatever `metadata` leaves empty.
void EncodeMetadata(const Metadata& metadata, onnx::ModelProto& model);

}  // namespace caffe2_lite
