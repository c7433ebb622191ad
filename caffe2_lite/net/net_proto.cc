#include "caffe2_lite/net/net_proto.h"

#include <algorithm>
#include <type_traits>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/device_name.h"
#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/tensor_proto.h"

namespace caffe2_lite {
namespace {

template <class Field>
auto ToVector(const Field& field) {
  return std::vector<typename Field::value_type>(field.begin(), field.end());
}

template <class T, class Field>
void Append(const std::vector<T>& values, Field* field) {
  field->Add(values.begin(), values.end());
}

// For an OperatorDef or a NetDef.
template <class Def>
std::string DecodeDevice(const Def& def) {
  if (!def.has_device_option()) return {};
  const DeviceOption& option = def.device_option();
  if (option.device_type() == PROTO_CPU) return "cpu";
  C2L_CHECK(option.device_type() == PROTO_CUDA, "device_option asks for device type ", option.device_type(),
            ", but there are only the CPU (0) and CUDA (1)");
  C2L_CHECK(option.device_id() >= 0, "device_option asks for GPU ", option.device_id());
  return StrCat("cuda:", option.device_id());
}

template <class Def>
void EncodeDevice(const std::string& device, Def& def) {
  if (device.empty()) return;
  const int gpu = GpuNumber(device);
  def.mutable_device_option()->set_device_type(gpu < 0 ? PROTO_CPU : PROTO_CUDA);
  if (gpu >= 0) def.mutable_device_option()->set_device_id(gpu);
}

std::shared_ptr<const Net> DecodeSubnet(const NetDef& def, const ExternalReader& external) {
  thread_local int depth = 0;
  C2L_CHECK(depth < CurrentLimits().nesting, ErrorCode::kResource, "subnets are nested more than ", depth,
            " deep, which is the limit");
  ++depth;
  const std::unique_ptr<int, void (*)(int*)> leave(&depth, [](int* level) { --*level; });
  return std::make_shared<const Net>(FromProto(def, external));
}

ArgValue Decode(const Argument& arg, const ExternalReader& external) {
  C2L_CHECK(arg.nets().empty() && arg.tensors().empty(), ErrorCode::kUnsupported,
            "lists of nets and of tensors are not supported");
  if (arg.has_i()) return arg.i();
  if (arg.has_f()) return arg.f();
  if (arg.has_s()) return arg.s();
  if (arg.has_t()) return FromProto(arg.t(), external);
  if (arg.has_n()) return DecodeSubnet(arg.n(), external);
  if (!arg.floats().empty()) return ToVector(arg.floats());
  if (!arg.strings().empty()) return ToVector(arg.strings());
  return ToVector(arg.ints());
}

Op Decode(const OperatorDef& def, const ExternalReader& external) {
  Op op{def.type(), ToVector(def.input()), ToVector(def.output()), {}, def.name(), def.domain()};
  try {
    op.device = DecodeDevice(def);
    op.version = def.op_version();
    for (const Argument& arg : def.arg()) {
      // Caffe2's helpers sometimes repeat an argument, which it allowed if the values were the same.
      C2L_CHECK(
          !op.args.Has(arg.name()) ||
              std::ranges::find(def.arg(), arg.name(), &Argument::name)->SerializeAsString() == arg.SerializeAsString(),
          "the argument ", Quoted(arg.name()), " is given twice");
      op.args.Set(arg.name(), Decode(arg, external));
    }
  } catch (const Error& error) {
    Fail(op.type, " writing ", Quoted(Join(op.outputs, ", ")), ": ", error);
  }
  return op;
}

ValueInfo Decode(const ValueInfoProto& proto) {
  ValueInfo info{.name = proto.name(),
                 .dtype = FromProto(proto.data_type()),
                 .is_optional = proto.is_optional(),
                 .has_default = proto.has_default(),
                 .key_dtype = FromProto(proto.key_type())};
  if (proto.kind() == ValueInfoProto::SEQUENCE) info.kind = Blob::Kind::kSequence;
  if (proto.kind() == ValueInfoProto::MAP) info.kind = Blob::Kind::kMap;
  if (proto.has_shape()) {
    std::vector<Dimension>& shape = info.shape.emplace();
    for (const ValueInfoProto::Dimension& dim : proto.shape().dim()) {
      shape.push_back({dim.has_size() ? std::optional(dim.size()) : std::nullopt, dim.symbol()});
    }
  }
  return info;
}

using Entries = google::protobuf::RepeatedPtrField<MetadataProto::Entry>;

std::map<std::string, std::string> Decode(const Entries& entries) {
  std::map<std::string, std::string> props;
  for (const MetadataProto::Entry& entry : entries) props[entry.key()] = entry.value();
  return props;
}

Metadata Decode(const MetadataProto& proto) {
  Metadata metadata = {.props = Decode(proto.props()),
                       .doc_string = proto.doc_string(),
                       .graph_doc_string = proto.graph_doc_string(),
                       .domain = proto.domain(),
                       .model_version = proto.model_version(),
                       .producer_name = proto.producer_name(),
                       .producer_version = proto.producer_version(),
                       .ir_version = proto.ir_version(),
                       .graph_name = proto.graph_name(),
                       .graph_props = Decode(proto.graph_props())};
  for (const MetadataProto::Value& value : proto.values()) {
    metadata.values[value.name()] = {Decode(value.props()),
                                     value.doc_string(),
                                     value.denotation(),
                                     {value.dimension_denotations().begin(), value.dimension_denotations().end()}};
  }
  return metadata;
}

void Encode(const std::map<std::string, std::string>& props, Entries& entries) {
  for (const auto& [key, value] : props) {
    MetadataProto::Entry& entry = *entries.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void Encode(const Metadata& metadata, MetadataProto& proto) {
  Encode(metadata.props, *proto.mutable_props());
  if (!metadata.doc_string.empty()) proto.set_doc_string(metadata.doc_string);
  if (!metadata.graph_doc_string.empty()) proto.set_graph_doc_string(metadata.graph_doc_string);
  if (!metadata.domain.empty()) proto.set_domain(metadata.domain);
  if (metadata.model_version != 0) proto.set_model_version(metadata.model_version);
  if (!metadata.producer_name.empty()) proto.set_producer_name(metadata.producer_name);
  if (!metadata.producer_version.empty()) proto.set_producer_version(metadata.producer_version);
  if (metadata.ir_version != 0) proto.set_ir_version(metadata.ir_version);
  if (!metadata.graph_name.empty()) proto.set_graph_name(metadata.graph_name);
  Encode(metadata.graph_props, *proto.mutable_graph_props());
  for (const auto& [name, value] : metadata.values) {
    MetadataProto::Value& stored = *proto.add_values();
    stored.set_name(name);
    Encode(value.props, *stored.mutable_props());
    if (!value.doc_string.empty()) stored.set_doc_string(value.doc_string);
    if (!value.denotation.empty()) stored.set_denotation(value.denotation);
    stored.mutable_dimension_denotations()->Add(value.dimension_denotations.begin(), value.dimension_denotations.end());
  }
}

void Encode(const Net& net, const EncodeOptions& options, NetDef& def);

void Encode(const ArgValue& value, const EncodeOptions& options, Argument& arg) {
  std::visit(
      [&]<class T>(const T& typed) {
        if constexpr (std::is_same_v<T, int64_t>) arg.set_i(typed);
        if constexpr (std::is_same_v<T, float>) arg.set_f(typed);
        if constexpr (std::is_same_v<T, std::string>) arg.set_s(typed);
        if constexpr (std::is_same_v<T, std::vector<int64_t>>) Append(typed, arg.mutable_ints());
        if constexpr (std::is_same_v<T, std::vector<float>>) Append(typed, arg.mutable_floats());
        if constexpr (std::is_same_v<T, std::vector<std::string>>) Append(typed, arg.mutable_strings());
        if constexpr (std::is_same_v<T, Tensor>) *arg.mutable_t() = ToProto(typed, options);
        if constexpr (std::is_same_v<T, std::shared_ptr<const Net>>) Encode(*typed, options, *arg.mutable_n());
      },
      value);
}

void Encode(const Op& op, const EncodeOptions& options, OperatorDef& def) {
  Append(op.inputs, def.mutable_input());
  Append(op.outputs, def.mutable_output());
  if (!op.name.empty()) def.set_name(op.name);
  def.set_type(op.type);
  if (!op.domain.empty()) def.set_domain(op.domain);
  if (op.version != 0) def.set_op_version(op.version);
  EncodeDevice(op.device, def);
  for (const auto& [name, value] : op.args) {
    Argument& arg = *def.add_arg();
    arg.set_name(name);
    Encode(value, options, arg);
  }
}

void Encode(const ValueInfo& info, ValueInfoProto& proto) {
  proto.set_name(info.name);
  if (info.kind == Blob::Kind::kSequence) proto.set_kind(ValueInfoProto::SEQUENCE);
  if (info.kind == Blob::Kind::kMap) proto.set_kind(ValueInfoProto::MAP);
  if (info.dtype != DType::kUndefined) proto.set_data_type(ToProto(info.dtype));
  if (info.key_dtype != DType::kUndefined) proto.set_key_type(ToProto(info.key_dtype));
  if (info.is_optional) proto.set_is_optional(true);
  if (info.has_default) proto.set_has_default(true);
  if (!info.shape) return;
  ValueInfoProto::Shape& shape = *proto.mutable_shape();
  for (const Dimension& dim : *info.shape) {
    ValueInfoProto::Dimension& stored = *shape.add_dim();
    if (dim.size) stored.set_size(*dim.size);
    if (!dim.symbol.empty()) stored.set_symbol(dim.symbol);
  }
}

void Encode(const Net& net, const EncodeOptions& options, NetDef& def) {
  def.set_name(net.name);
  EncodeDevice(net.device, def);
  for (const Op& op : net.ops) Encode(op, options, *def.add_op());
  Append(net.inputs, def.mutable_external_input());
  Append(net.outputs, def.mutable_external_output());
  for (const ValueInfo& info : net.input_info) Encode(info, *def.add_input_info());
  for (const ValueInfo& info : net.output_info) Encode(info, *def.add_output_info());
  if (net.metadata != Metadata()) Encode(net.metadata, *def.mutable_metadata());
}

}  // namespace

Net FromProto(const NetDef& def, const ExternalReader& external) {
  C2L_CHECK(def.format_version() <= kNetFormatVersion, ErrorCode::kUnsupported, "net ", Quoted(def.name()),
            " has format version ", def.format_version(), ", but this release reads up to ", kNetFormatVersion);
  Net net{.name = def.name(), .inputs = ToVector(def.external_input()), .outputs = ToVector(def.external_output())};
  net.device = DecodeDevice(def);
  for (const OperatorDef& op : def.op()) net.ops.push_back(Decode(op, external));
  for (const ValueInfoProto& info : def.input_info()) net.input_info.push_back(Decode(info));
  for (const ValueInfoProto& info : def.output_info()) net.output_info.push_back(Decode(info));
  net.metadata = Decode(def.metadata());
  return net;
}

Op FromProto(const OperatorDef& def) { return Decode(def, {}); }

NetDef ToProto(const Net& net, const EncodeOptions& options) {
  NetDef def;
  Encode(net, options, def);
  def.set_format_version(def.has_metadata() ? kNetFormatVersion : 1);
  return def;
}

}  // namespace caffe2_lite
