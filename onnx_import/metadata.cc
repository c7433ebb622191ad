#include "onnx_import/metadata.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "onnx_import/parse_message.h"

namespace caffe2_lite {
namespace {

using Props = std::map<std::string, std::string>;

// Graphs and values got metadata_props after some of the ONNX libraries that we build with.
template <class Proto>
constexpr int kPropsField = std::is_same_v<Proto, onnx::GraphProto> ? 16 : 4;

template <class Proto>
Props PropsOf(const Proto& proto) {
  Props props;
  if constexpr (requires { proto.metadata_props(); }) {
    for (const onnx::StringStringEntryProto& entry : proto.metadata_props()) props[entry.key()] = entry.value();
  } else {
    for (const std::string& bytes : UnknownFields(proto.unknown_fields(), kPropsField<Proto>)) {
      onnx::StringStringEntryProto entry;
      C2L_CHECK(ParseMessage(bytes, entry), "the metadata of ", Quoted(proto.name()), " is corrupt");
      props[entry.key()] = entry.value();
    }
  }
  return props;
}

template <class Proto>
void AddProps(const Props& props, Proto& proto) {
  for (const auto& [key, value] : props) {
    onnx::StringStringEntryProto entry;
    entry.set_key(key);
    entry.set_value(value);
    if constexpr (requires { proto.metadata_props(); }) {
      *proto.add_metadata_props() = std::move(entry);
    } else {
      proto.mutable_unknown_fields()->AddLengthDelimited(kPropsField<Proto>, entry.SerializeAsString());
    }
  }
}

ValueMetadata Decode(const onnx::ValueInfoProto& proto) {
  ValueMetadata value = {PropsOf(proto), proto.doc_string(), proto.type().denotation()};
  const auto& dims = proto.type().tensor_type().shape().dim();
  if (std::ranges::any_of(dims, &onnx::TensorShapeProto::Dimension::has_denotation)) {
    for (const onnx::TensorShapeProto::Dimension& dim : dims) value.dimension_denotations.push_back(dim.denotation());
  }
  return value;
}

void Encode(const ValueMetadata& value, onnx::ValueInfoProto& proto) {
  AddProps(value.props, proto);
  if (!value.doc_string.empty()) proto.set_doc_string(value.doc_string);
  if (!value.denotation.empty()) proto.mutable_type()->set_denotation(value.denotation);
  if (proto.type().tensor_type().shape().dim_size() != std::ssize(value.dimension_denotations)) return;
  for (int axis = 0; axis < std::ssize(value.dimension_denotations); ++axis) {
    if (const std::string& denotation = value.dimension_denotations[axis]; !denotation.empty())
      proto.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(axis)->set_denotation(denotation);
  }
}

}  // namespace

Metadata DecodeMetadata(const onnx::ModelProto& model) {
  const onnx::GraphProto& graph = model.graph();
  Metadata metadata = {.props = PropsOf(model),
                       .doc_string = model.doc_string(),
                       .graph_doc_string = graph.doc_string(),
                       .domain = model.domain(),
                       .model_version = model.model_version(),
                       .producer_name = model.producer_name(),
                       .producer_version = model.producer_version(),
                       .ir_version = model.ir_version(),
                       .graph_name = graph.name(),
                       .graph_props = PropsOf(graph)};
  for (const auto* protos : {&graph.input(), &graph.output()}) {
    for (const onnx::ValueInfoProto& proto : *protos) {
      if (ValueMetadata value = Decode(proto); value != ValueMetadata())
        metadata.values[proto.name()] = std::move(value);
    }
  }
  return metadata;
}

void EncodeMetadata(const Metadata& metadata, onnx::ModelProto& model) {
  AddProps(metadata.props, model);
  if (!metadata.doc_string.empty()) model.set_doc_string(metadata.doc_string);
  if (!metadata.domain.empty()) model.set_domain(metadata.domain);
  if (metadata.model_version != 0) model.set_model_version(metadata.model_version);
  if (!metadata.producer_name.empty() || !metadata.producer_version.empty()) {
    model.set_producer_name(metadata.producer_name);
    model.set_producer_version(metadata.producer_version);
  }
  onnx::GraphProto& graph = *model.mutable_graph();
  AddProps(metadata.graph_props, graph);
  if (!metadata.graph_name.empty()) graph.set_name(metadata.graph_name);
  if (!metadata.graph_doc_string.empty()) graph.set_doc_string(metadata.graph_doc_string);
  for (auto* protos : {graph.mutable_input(), graph.mutable_output()}) {
    for (onnx::ValueInfoProto& proto : *protos) {
      if (const auto found = metadata.values.find(proto.name()); found != metadata.values.end())
        Encode(found->second, proto);
    }
  }
}

}  // namespace caffe2_lite
