// ONNX models for tests, written in ONNX's text syntax.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>

#include "caffe2_lite/predictor.h"
#include "tests/support/run.h"

namespace caffe2_lite {

// `text` is a graph, then any functions. The model imports `opset` of the default domain, and the domain "local".
onnx::ModelProto ParseOnnx(int opset, const std::string& text);

NetPair Import(const onnx::ModelProto& model);
Predictor PredictorOf(const onnx::ModelProto& model);

// The message with which the import fails.
std::string ImportError(const onnx::ModelProto& model);

// Runs a few nodes that read the names in `feeds`, and returns the blob "y".
Tensor RunNodes(int opset, const std::string& nodes, const TensorMap& feeds);

std::vector<std::string> OpTypes(const Net& net);

}  // namespace caffe2_lite
