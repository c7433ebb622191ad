#include "onnx_import/decode.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/types.h"
#include "onnx_import/metadata.h"
#include "onnx_import/parse_message.h"
#include "onnx_import/sparse_tensor.h"
#include "onnx_import/tensor_store.h"

namespace caffe2_lite {
namespace {

using onnx::AttributeProto;

constexpr int64_t kFirstIrVersionWithOpsets = 3;

// Attributes are found by linear search. No standard operator has more than two dozen.
constexpr size_t kMaxAttributes = 256;

template <class Field>
auto ToVector(const Field& field) {
  return std::vector<typename Field::value_type>(field.begin(), field.end());
}

// The fields below are newer than some of the ONNX libraries that we build with, which keep them as unknown fields.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

template <class Proto>
std::string OverloadOf(const Proto& proto, int number) {
  if constexpr (requires { proto.overload(); }) return proto.overload();
  const std::vector<std::string> values = UnknownFields(proto.unknown_fields(), number);
  return values.empty() ? "" : values.back();
}

template <class Proto>
std::vector<AttributeProto> DefaultsOf(const Proto& function) {
  if constexpr (requires { function.attribute_proto(); }) return ToVector(function.attribute_proto());
  std::vector<AttributeProto> defaults;
  for (const std::string& bytes : UnknownFields(function.unknown_fields(), kFunctionDefaultsField)) {
    C2L_CHECK(ParseMessage(bytes, defaults.emplace_back()), "a default of ", Quoted(function.name()), " is corrupt");
  }
  return defaults;
}

// IR version 1 has no type tag, so the field that is present decides.
AttributeProto::AttributeType TypeOf(const AttributeProto& proto) {
  if (proto.type() != AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_f()) return AttributeProto::FLOAT;
  if (proto.has_i()) return AttributeProto::INT;
  if (proto.has_s()) return AttributeProto::STRING;
  if (proto.has_t()) return AttributeProto::TENSOR;
  if (proto.has_g()) return AttributeProto::GRAPH;
  if (!proto.floats().empty()) return AttributeProto::FLOATS;
  if (!proto.ints().empty()) return AttributeProto::INTS;
  return proto.strings().empty() ? AttributeProto::UNDEFINED : AttributeProto::STRINGS;
}

template <class TensorType>
void DecodeTensorType(const TensorType& type, ValueInfo& info) {
  if (type.elem_type() != 0) info.dtype = DTypeFromNumber(type.elem_type());
  if (!type.has_shape()) return;
  info.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim()) {
    // Exporters write -1 or 0 for a free dimension.
    info.shape->push_back({dim.dim_value() > 0 ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
}

// The outermost container gives the kind, and the innermost tensor the element type and shape.
void DecodeType(const onnx::TypeProto& type, ValueInfo& info) {
  if (type.has_tensor_type()) {
    DecodeTensorType(type.tensor_type(), info);
  } else if (type.has_sparse_tensor_type()) {
    DecodeTensorType(type.sparse_tensor_type(), info);
  } else if (type.has_sequence_type()) {
    DecodeType(type.sequence_type().elem_type(), info);
    info.kind = Blob::Kind::kSequence;
  } else if (type.has_map_type()) {
    DecodeType(type.map_type().value_type(), info);
    info.kind = Blob::Kind::kMap;
    if (type.map_type().key_type() != 0) info.key_dtype = DTypeFromNumber(type.map_type().key_type());
  } else if (type.has_optional_type()) {
    DecodeType(type.optional_type().elem_type(), info);
  }
  info.is_optional = type.has_optional_type();
}

ValueInfo DecodeValueInfo(const onnx::ValueInfoProto& proto) try {
  ValueInfo info{.name = proto.name()};
  DecodeType(proto.type(), info);
  return info;
} catch (const Error& error) {
  Fail("the declared type of ", Quoted(proto.name()), ": ", error);
}

std::string DescribeType(const onnx::TypeProto& type) {
  ValueInfo info;
  DecodeType(type, info);
  return Describe(info);
}

std::string DomainOf(const std::string& spelling) { return spelling == "ai.onnx" ? "" : spelling; }

using Opsets = std::unordered_map<std::string, int64_t>;

// Of two versions of one domain, the standard says that the higher counts.
Opsets DecodeOpsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const onnx::OperatorSetIdProto& import : imports) {
    int64_t& version = opsets.try_emplace(DomainOf(import.domain()), import.version()).first->second;
    version = std::max(version, import.version());
  }
  return opsets;
}

Opsets DecodeVersions(const onnx::ModelProto& model) {
  Opsets opsets = DecodeOpsets(model.opset_import());
  if (model.ir_version() < kFirstIrVersionWithOpsets) opsets.try_emplace("", 1);
  C2L_CHECK(!opsets.empty(), "the model imports no opset, which IR version ", model.ir_version(), " requires");
  if (model.ir_version() > kNewestIrVersion) {
    Warn(StrCat("the model has IR version ", model.ir_version(), "; reading it as ", kNewestIrVersion,
                ", the newest that this release knows"));
  }
  return opsets;
}

// Decodes what stands under one set of opset imports: the main graph, or a function.
class Decoder {
 public:
  Decoder(const TensorStore& store, Opsets opsets) : store_(store), opsets_(std::move(opsets)) {}

  OnnxGraph Decode(const onnx::GraphProto& proto) const {
    OnnxGraph graph;
    graph.name = proto.name();
    for (const onnx::ValueInfoProto& input : proto.input()) graph.inputs.push_back(DecodeValueInfo(input));
    for (const onnx::ValueInfoProto& output : proto.output()) graph.outputs.push_back(DecodeValueInfo(output));
    for (const onnx::TensorProto& tensor : proto.initializer()) AddInitializer(graph, tensor.name(), tensor);
    for (const onnx::SparseTensorProto& tensor : proto.sparse_initializer()) {
      AddInitializer(graph, tensor.values().name(), tensor);
    }
    for (const onnx::NodeProto& node : proto.node()) graph.nodes.push_back(Decode(node));
    return graph;
  }

  OnnxFunction Decode(const onnx::FunctionProto& proto) const {
    OnnxFunction function{ToVector(proto.input()), ToVector(proto.output()), ToVector(proto.attribute()), {}, {}};
    for (const AttributeProto& attribute : DefaultsOf(proto)) function.defaults.push_back(Decode(attribute));
    C2L_CHECK(function.attributes.size() + function.defaults.size() <= kMaxAttributes, "the function ",
              Quoted(proto.name()), " has more than ", kMaxAttributes, " attributes");
    for (const onnx::NodeProto& node : proto.node()) function.nodes.push_back(Decode(node));
    return function;
  }

 private:
  template <class Proto>
  void AddInitializer(OnnxGraph& graph, const std::string& name, const Proto& proto) const try {
    graph.initializers.emplace_back(name, Decode(proto));
  } catch (const Error& error) {
    Fail("the initializer ", Quoted(name), ": ", error);
  }

  Tensor Decode(const onnx::TensorProto& proto) const { return store_.Read(proto); }

  Tensor Decode(const onnx::SparseTensorProto& proto) const {
    const Tensor indices = proto.has_indices() ? Decode(proto.indices()) : Tensor(DType::kInt64, {0});
    return Densify(ToVector(proto.dims()), indices, Decode(proto.values()));
  }

  OnnxNode Decode(const onnx::NodeProto& proto) const {
    CheckInterrupt();
    OnnxNode node{.type = proto.op_type(),
                  .inputs = ToVector(proto.input()),
                  .outputs = ToVector(proto.output()),
                  .name = proto.name(),
                  .domain = DomainOf(proto.domain()),
                  .overload = OverloadOf(proto, kNodeOverloadField)};
    if (const auto found = opsets_.find(node.domain); found != opsets_.end()) node.opset = found->second;
    C2L_CHECK(std::cmp_less_equal(proto.attribute_size(), kMaxAttributes), Describe(node), " has more than ",
              kMaxAttributes, " attributes");
    for (const AttributeProto& attribute : proto.attribute()) {
      try {
        node.attributes.push_back(Decode(attribute));
      } catch (const Error& error) {
        Fail(Describe(node), ", attribute ", Quoted(attribute.name()), ": ", error);
      }
    }
    return node;
  }

  OnnxAttribute Decode(const AttributeProto& proto) const {
    const auto named = [&](auto value) { return OnnxAttribute{proto.name(), std::move(value)}; };
    if (!proto.ref_attr_name().empty()) return named(OnnxAttribute::Reference{proto.ref_attr_name()});
    switch (const AttributeProto::AttributeType type = TypeOf(proto)) {
      case AttributeProto::FLOAT: return named(ArgValue(proto.f()));
      case AttributeProto::INT: return named(ArgValue(proto.i()));
      case AttributeProto::STRING: return named(ArgValue(proto.s()));
      case AttributeProto::FLOATS: return named(ArgValue(ToVector(proto.floats())));
      case AttributeProto::INTS: return named(ArgValue(ToVector(proto.ints())));
      case AttributeProto::STRINGS: return named(ArgValue(ToVector(proto.strings())));
      case AttributeProto::TENSOR: return named(ArgValue(Decode(proto.t())));
      case AttributeProto::SPARSE_TENSOR: return named(ArgValue(Decode(proto.sparse_tensor())));
      case AttributeProto::GRAPH: return named(std::make_shared<const OnnxGraph>(Decode(proto.g())));
      // Only Optional has one, and its value does not depend on it.
      case AttributeProto::TYPE_PROTO: return named(ArgValue(DescribeType(proto.tp())));
      default: return named(OnnxAttribute::Unsupported{AttributeProto::AttributeType_Name(type)});
    }
  }

  const TensorStore& store_;
  Opsets opsets_;
};

}  // namespace

OnnxModel DecodeModel(const ByteRange& bytes, FileSet* files) {
  const TensorStore store(bytes, files);
  const std::string outline = store.Outline();
  google::protobuf::Arena arena;
  auto& proto = CreateMessage<onnx::ModelProto>(arena);
  C2L_CHECK(ParseMessage(outline, proto), "it is corrupt or not an ONNX model: protobuf cannot parse it");
  C2L_CHECK(proto.has_graph(), "it is not an ONNX model: it has no graph");

  const Opsets opsets = DecodeVersions(proto);
  OnnxModel model{Decoder(store, opsets).Decode(proto.graph()), {}, DecodeMetadata(proto)};
  for (const onnx::FunctionProto& function : proto.functions()) {
    Opsets own = DecodeOpsets(function.opset_import());
    own.insert(opsets.begin(), opsets.end());
    OnnxFunction::Id id = {DomainOf(function.domain()), function.name(), OverloadOf(function, kFunctionOverloadField)};
    C2L_CHECK(model.functions.emplace(std::move(id), Decoder(store, std::move(own)).Decode(function)).second,
              "the function ", Quoted(function.name()), " is defined twice");
  }
  return model;
}

}  // namespace caffe2_lite
