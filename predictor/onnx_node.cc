#include "caffe2_lite/onnx_node.h"

#include <onnx/onnx_pb.h>

#include <span>
#include <string>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/predictor.h"
#include "onnx_import/onnx_model.h"
#include "onnx_import/opsets.h"
#include "onnx_import/parse_message.h"

namespace caffe2_lite {
namespace {

std::vector<std::string> NonEmpty(const google::protobuf::RepeatedPtrField<std::string>& names) {
  std::vector<std::string> present(names.begin(), names.end());
  std::erase(present, "");
  return present;
}

void ImportDomain(const std::string& domain, int64_t version, onnx::ModelProto& model) {
  onnx::OperatorSetIdProto& import = *model.add_opset_import();
  import.set_domain(domain);
  import.set_version(version);
}

// Some translations depend on an input's type or rank.
void Declare(const std::string& name, const Blob& value, onnx::ValueInfoProto& info) {
  info.set_name(name);
  if (!value.is_tensor()) return;
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(value.tensor().dtype()));
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const int64_t size : value.tensor().shape()) shape.add_dim()->set_dim_value(size);
}

}  // namespace

std::vector<Blob> RunOnnxNode(std::string_view node, const std::vector<Blob>& inputs, std::optional<int64_t> opset,
                              const Options& options) {
  onnx::ModelProto model;
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::NodeProto& proto = *graph.add_node();
  C2L_CHECK(ParseMessage(node, proto), "the node is corrupt or not an ONNX NodeProto: protobuf cannot parse it");
  model.set_ir_version(kNewestIrVersion);
  ImportDomain("", opset.value_or(kNewestOpset), model);
  if (!proto.domain().empty() && proto.domain() != "ai.onnx") {
    ImportDomain(proto.domain(), NewestOpset(proto.domain()).value_or(kNewestOpset), model);
  }

  const std::vector<std::string> input_names = NonEmpty(proto.input());
  const std::vector<std::string> output_names = NonEmpty(proto.output());
  C2L_CHECK(inputs.size() == input_names.size(), "the node takes ", input_names.size(), " inputs but was given ",
            inputs.size());
  BlobMap feeds;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (feeds.emplace(input_names[i], inputs[i]).second) Declare(input_names[i], inputs[i], *graph.add_input());
  }
  for (const std::string& name : output_names) graph.add_output()->set_name(name);
  graph.set_name("node");

  const std::string bytes = model.SerializeAsString();
  const BlobMap outputs = Predictor::LoadFromBuffer(std::as_bytes(std::span(bytes)), options).RunBlobs(feeds);
  std::vector<Blob> results;
  results.reserve(output_names.size());
  for (const std::string& name : output_names) results.push_back(outputs.at(name));
  return results;
}

}  // namespace caffe2_lite
