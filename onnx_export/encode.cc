#include "onnx_export/encode.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <map>
#include <optional>
#include <system_error>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/atomic_file.h"
#include "caffe2_lite/files/folder_lock.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/translation/unique_names.h"
#include "onnx_export/opset.h"
#include "onnx_import/metadata.h"
#include "onnx_import/opsets.h"
#include "onnx_import/tensor_proto.h"

namespace caffe2_lite::onnx_export {
namespace {

namespace fs = std::filesystem;
using Attribute = onnx::AttributeProto;

// Shapes and scalars stay where a runtime's shape inference sees them.
constexpr size_t kSmallestExternalTensor = 1024;
// A page, so that a runtime can map each tensor.
constexpr uint64_t kExternalAlignment = 4096;

// A net may give a whole number for these, but ONNX may not.
constexpr std::string_view kFloatAttributes[] = {"alpha",
                                                 "beta",
                                                 "bias",
                                                 "clip",
                                                 "cubic_coeff_a",
                                                 "decay_factor",
                                                 "default_float",
                                                 "epsilon",
                                                 "extrapolation_value",
                                                 "gamma",
                                                 "high",
                                                 "lambd",
                                                 "low",
                                                 "mean",
                                                 "momentum",
                                                 "norm_coefficient",
                                                 "norm_coefficient_post",
                                                 "replaced_value_float",
                                                 "scale",
                                                 "softcap",
                                                 "spatial_scale"};

fs::path DataPath(const fs::path& model) { return model.string() + ".data"; }

void EncodeTensorType(const ValueInfo& info, onnx::TypeProto& type) {
  type.mutable_tensor_type()->set_elem_type(static_cast<int>(info.dtype));
  if (!info.shape) return;
  onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const Dimension& dimension : *info.shape) {
    onnx::TensorShapeProto::Dimension& stored = *shape.add_dim();
    if (dimension.size) stored.set_dim_value(*dimension.size);
    if (!dimension.size && !dimension.symbol.empty()) stored.set_dim_param(dimension.symbol);
  }
}

// A blob of a subgraph may have no declaration.
void Encode(const std::string& name, const std::vector<ValueInfo>& declared, onnx::ValueInfoProto& proto) {
  proto.set_name(name);
  const auto info = std::ranges::find(declared, name, &ValueInfo::name);
  if (info == declared.end() || info->dtype == DType::kUndefined) return;
  onnx::TypeProto* type = proto.mutable_type();
  if (info->is_optional) type = type->mutable_optional_type()->mutable_elem_type();
  if (info->kind == Blob::Kind::kSequence) type = type->mutable_sequence_type()->mutable_elem_type();
  if (info->key_dtype != DType::kUndefined) {
    type->mutable_map_type()->set_key_type(static_cast<int>(info->key_dtype));
    type = type->mutable_map_type()->mutable_value_type();
  }
  EncodeTensorType(*info, *type);
}

class Encoder {
 public:
  // Without a `data_path`, every tensor stays in the model.
  Encoder(int64_t opset, const fs::path& data_path) : versions_{{"", opset}}, data_name_(data_path.filename()) {
    if (!data_path.empty()) data_.emplace(data_path);
  }

  void EncodeGraph(const Net& net, onnx::GraphProto& graph) {
    graph.set_name(net.name.empty() ? "graph" : net.name);
    for (const std::string& name : net.inputs) Encode(name, net.input_info, *graph.add_input());
    for (const std::string& name : net.outputs) Encode(name, net.output_info, *graph.add_output());
    for (const Op& op : net.ops) {
      if (op.domain == kNativeDomain) {
        *graph.add_initializer() = EncodeTensor(op.args.GetTensor("values"), op.outputs[0]);
      } else {
        EncodeNode(op, *graph.add_node());
      }
    }
  }

  const std::map<std::string, int64_t>& versions() const { return versions_; }
  std::optional<AtomicFile>& data() { return data_; }

 private:
  onnx::TensorProto EncodeTensor(const Tensor& tensor, const std::string& name) {
    if (!data_ || tensor.nbytes() < kSmallestExternalTensor || tensor.dtype() == DType::kString)
      return ToOnnx(tensor, name);
    onnx::TensorProto proto;
    proto.set_name(name);
    proto.set_data_type(static_cast<int>(tensor.dtype()));
    proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    data_->Write(std::string(-data_->size() % kExternalAlignment, '\0'));
    const SharedBytes bytes = ToRawData(tensor);
    for (const auto& [key, value] :
         {std::pair{"location", data_name_}, {"offset", StrCat(data_->size())}, {"length", StrCat(bytes.size)}}) {
      onnx::StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    data_->Write(AsChars(bytes));
    return proto;
  }

  void UseDomain(const Op& op, onnx::NodeProto& node) {
    constexpr int64_t kMlOpset = 5;
    if (op.domain == "ai.onnx") return;
    node.set_domain(op.domain);
    const int64_t version = op.version > 0 ? op.version : op.domain == "ai.onnx.ml" ? kMlOpset : 1;
    const int64_t used = versions_.emplace(op.domain, version).first->second;
    C2L_CHECK(used == version, "the domain ", Quoted(op.domain), " is used in versions ", used, " and ", version);
  }

  void EncodeNode(const Op& op, onnx::NodeProto& node) {
    node.set_op_type(op.type);
    UseDomain(op, node);
    if (!op.name.empty()) node.set_name(node_names_.New(op.name));
    node.mutable_input()->Add(op.inputs.begin(), op.inputs.end());
    node.mutable_output()->Add(op.outputs.begin(), op.outputs.end());
    const bool is_standard = op.domain == "ai.onnx" || NewestOpset(op.domain).has_value();
    while (is_standard && node.output(node.output_size() - 1).empty()) node.mutable_output()->RemoveLast();
    for (const auto& [name, value] : op.args) {
      Attribute attribute;
      attribute.set_name(name);
      if (is_standard && std::holds_alternative<int64_t>(value) && std::ranges::count(kFloatAttributes, name) > 0) {
        Set(op.args.Float(name), attribute);
      } else {
        std::visit([&](const auto& typed) { Set(typed, attribute); }, value);
      }
      // An empty list has lost its type, and means to a native operator what no list means.
      const bool is_empty_list = attribute.type() >= Attribute::FLOATS &&
                                 attribute.floats_size() + attribute.ints_size() + attribute.strings_size() == 0;
      if (!is_standard || !is_empty_list) *node.add_attribute() = std::move(attribute);
    }
  }

  static void Set(int64_t value, Attribute& attribute) {
    attribute.set_type(Attribute::INT);
    attribute.set_i(value);
  }
  static void Set(float value, Attribute& attribute) {
    attribute.set_type(Attribute::FLOAT);
    attribute.set_f(value);
  }
  static void Set(const std::string& value, Attribute& attribute) {
    attribute.set_type(Attribute::STRING);
    attribute.set_s(value);
  }
  static void Set(const std::vector<int64_t>& values, Attribute& attribute) {
    attribute.set_type(Attribute::INTS);
    attribute.mutable_ints()->Add(values.begin(), values.end());
  }
  static void Set(const std::vector<float>& values, Attribute& attribute) {
    attribute.set_type(Attribute::FLOATS);
    attribute.mutable_floats()->Add(values.begin(), values.end());
  }
  static void Set(const std::vector<std::string>& values, Attribute& attribute) {
    attribute.set_type(Attribute::STRINGS);
    attribute.mutable_strings()->Add(values.begin(), values.end());
  }
  static void Set(const Tensor& value, Attribute& attribute) {
    attribute.set_type(Attribute::TENSOR);
    *attribute.mutable_t() = ToOnnx(value);
  }
  void Set(const std::shared_ptr<const Net>& subnet, Attribute& attribute) {
    attribute.set_type(Attribute::GRAPH);
    EncodeGraph(*subnet, *attribute.mutable_g());
  }

  std::map<std::string, int64_t> versions_;  // By domain.
  std::string data_name_;
  std::optional<AtomicFile> data_;
  UniqueNames node_names_;
};

void Write(const onnx::ModelProto& model, AtomicFile& file) {
  C2L_CHECK(model.ByteSizeLong() <= INT_MAX, ErrorCode::kResource,
            "the graph, its strings and its small tensors exceed protobuf's limit of 2 GB");
  file.Write(model.SerializeAsString());
  file.Finish();
}

void SetDataFile(const std::string& name, onnx::GraphProto& graph) {
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
    for (onnx::StringStringEntryProto& entry : *tensor.mutable_external_data()) {
      if (entry.key() == "location") entry.set_value(name);
    }
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (Attribute& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) SetDataFile(name, *attribute.mutable_g());
    }
  }
}

// The old model needs its data until the moment when it goes. So the new one comes with its data under a spare name
// first, and takes the usual name once that is free. At every step the folder holds a model that any runtime can load.
void CommitWithData(onnx::ModelProto& model, const fs::path& path, AtomicFile& data, AtomicFile& file) {
  const FolderLock lock(path.parent_path());
  const auto spare_name = [&](int number) -> fs::path { return StrCat(path.string(), ".c2l-", number, ".data"); };
  std::error_code error;
  int number = 0;  // A killed export may have left a model that needs any of the lower ones.
  while (fs::exists(spare_name(number), error)) ++number;
  const fs::path spare = spare_name(number);
  SetDataFile(spare.filename(), *model.mutable_graph());
  AtomicFile interim(path);
  Write(model, interim);
  data.CommitAs(spare);
  interim.Commit();

  RemoveFile(DataPath(path));
  fs::create_hard_link(spare, DataPath(path), error);
  if (error) fs::copy_file(spare, DataPath(path), error);
  if (error) return RemoveFile(DataPath(path));  // The model is whole as it is.
  file.Commit();
  for (; number >= 0; --number) RemoveFile(spare_name(number));
}

}  // namespace

void WriteModel(const Net& graph, int64_t opset, const fs::path& path, size_t inline_limit) {
  CreateFolder(path.parent_path());
  AtomicFile file(path);
  Encoder encoder(opset, TensorBytes(graph) > inline_limit ? DataPath(path) : "");
  onnx::ModelProto model;
  model.set_ir_version(IrVersionFor(opset));
  model.set_producer_name("caffe2_lite");
  model.set_producer_version(C2L_VERSION);
  encoder.EncodeGraph(graph, *model.mutable_graph());
  EncodeMetadata(graph.metadata, model);
  for (const auto& [domain, version] : encoder.versions()) {
    onnx::OperatorSetIdProto& import = *model.add_opset_import();
    import.set_domain(domain);
    import.set_version(version);
  }
  Write(model, file);
  if (std::optional<AtomicFile>& data = encoder.data()) return CommitWithData(model, path, *data, file);
  file.Commit();
}

}  // namespace caffe2_lite::onnx_export
