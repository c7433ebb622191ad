#include "tests/support/onnx_models.h"

#include <onnx/defs/parser.h>

#include <stdexcept>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/mapped_file.h"
#include "onnx_import/import.h"
#include "predictor/predictor_access.h"

namespace caffe2_lite {

onnx::ModelProto ParseOnnx(int opset, const std::string& text) {
  const std::string whole = StrCat(R"(<ir_version: 8, opset_import: ["" : )", opset, R"(, "local" : 1]> )", text);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole.c_str());
  // Not an Error, which a test may be expecting.
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  return model;
}

NetPair Import(const onnx::ModelProto& model) { return ImportOnnx(CopyBytes(model.SerializeAsString())); }

Predictor PredictorOf(const onnx::ModelProto& model) { return PredictorAccess::FromNets(Import(model), kTuned); }

std::string ImportError(const onnx::ModelProto& model) {
  return ErrorOf([&] { Import(model); });
}

Tensor RunNodes(int opset, const std::string& nodes, const TensorMap& feeds) {
  onnx::ModelProto model = ParseOnnx(opset, StrCat("g () => () {", nodes, "}"));
  for (const auto& [name, _] : feeds) model.mutable_graph()->add_input()->set_name(name);
  model.mutable_graph()->add_output()->set_name("y");
  return PredictorOf(model).Run(feeds).at("y");
}

std::vector<std::string> OpTypes(const Net& net) {
  std::vector<std::string> types;
  types.reserve(net.ops.size());
  for (const Op& op : net.ops) types.push_back(op.type);
  return types;
}

}  // namespace caffe2_lite
