#include "operators/rewrites/facts.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/operator/registry.h"
#include "operators/rewrites/inference.h"
#include "operators/rewrites/list_length.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kMaxRank = 64;

std::optional<int> Plus(std::optional<int> rank, int more) {
  return rank && *rank + more >= 0 ? std::optional(*rank + more) : std::nullopt;
}

}  // namespace

Facts::Facts() : runtime_({.threads = 1, .optimize = false}), graph_(runtime_) {}

DType Facts::TypeOf(const std::string& name) const {
  Value* const* const value = values_.Find(name);
  return value != nullptr ? (*value)->dtype : DType::kUndefined;
}

std::optional<int> Facts::RankOf(const std::string& name) const {
  Value* const* const value = values_.Find(name);
  return value != nullptr ? (*value)->rank : std::nullopt;
}

const Shape* Facts::ShapeOf(const std::string& name) const {
  const TensorInfo* const info = shapes_.Find(name);
  return info != nullptr ? &info->shape : nullptr;
}

Value& Facts::Read(const std::string& name) {
  if (values_.Find(name) == nullptr) Bind(name, DType::kUndefined, {});
  return *values_[name];
}

void Facts::Bind(const std::string& name, DType dtype, std::optional<int> rank) {
  Value& value = *(values_[name] = &graph_.AddValue(name));
  value.dtype = dtype;
  value.rank = rank;
  shapes_.Forget(name);
}

void Facts::Declare(const ValueInfo& info) {
  const bool is_tensor = info.kind == Blob::Kind::kTensor && !info.is_optional;
  const bool has_rank = is_tensor && info.shape;
  Bind(info.name, is_tensor ? info.dtype : DType::kUndefined,
       has_rank ? std::optional<int>(info.shape->size()) : std::nullopt);
  if (!has_rank || info.dtype == DType::kUndefined) return;
  Shape shape;
  for (const Dimension& dimension : *info.shape) {
    if (!dimension.size) return;
    shape.push_back(*dimension.size);
  }
  shapes_.AddInput(info.name, {info.dtype, shape});
}

void Facts::Add(const Op& op) {
  try {
    if (op.type == "Scan" && op.domain == kNativeDomain) return AddScan(op);
    AddSubnets(op);
    AddNode(op);
  } catch (const Error&) {
    for (const std::string& name : op.outputs) Bind(name, DType::kUndefined, {});
    return;
  }
  if (!shapes_.Add(op)) return AddListLengths(op);
  for (const std::string& name : op.outputs) {
    if (name.empty()) continue;
    Value& value = Read(name);
    value.dtype = shapes_.Find(name)->dtype;
    value.rank = shapes_.Find(name)->rank();
    if (const Tensor* tensor = ValueOf(name)) value.constant = *tensor;
  }
}

// The length of a shape is a rank, and so may be known where its sizes are not.
void Facts::AddListLengths(const Op& op) {
  if (op.domain != kNativeDomain || op.outputs.empty()) return;
  Value& result = Read(op.outputs[0]);
  const Shape* const list = op.type == "Reshape" || op.type == "ConstantOfShape" ? ShapeOf(op.inputs.back()) : nullptr;
  if (list != nullptr && list->size() == 1 && list->front() <= kMaxRank) result.rank = static_cast<int>(list->front());
  const std::optional<int> length = op.type == "Shape" ? ListLength(&result) : std::nullopt;
  if (length) shapes_.AddInput(result.name, {DType::kInt64, {*length}});
}

void Facts::AddNode(const Op& op) {
  Node node;
  node.schema = &Registry::Global().SchemaOf(op);
  node.args = op.args;
  for (const std::string& name : op.inputs) node.inputs.push_back(name.empty() ? nullptr : &Read(name));
  for (const std::string& name : op.outputs) {
    node.outputs.push_back(name.empty() ? nullptr : values_[name] = &graph_.AddValue(name));
  }
  Annotate(graph_.Append(std::move(node), {}));
}

void Facts::AddSubnets(const Op& op) {
  const bool is_recurrence = op.type == "RecurrentNetwork" && !op.inputs.empty();
  for (const Net* subnet : SubnetsOf(op)) {
    const DType dtype = is_recurrence ? TypeOf(op.inputs[0]) : DType::kUndefined;
    for (const std::string& name : subnet->inputs) Bind(name, dtype, is_recurrence ? std::optional(2) : std::nullopt);
    for (const Op& inner : subnet->ops) Add(inner);
  }
}

// As in ONNX, what is carried keeps its type and its rank.
void Facts::AddScan(const Op& op) {
  Registry::Global().Validate(op);
  const Net& body = *op.args.GetNet("body");
  C2L_CHECK(op.inputs.size() == body.inputs.size() + 1 && op.outputs.size() <= body.outputs.size(), "a malformed Scan");
  const size_t carried = body.inputs.size() - op.args.Int("num_scan_inputs");
  std::vector<Value*> operands;
  operands.reserve(body.inputs.size());
  for (size_t i = 0; i < body.inputs.size(); ++i) operands.push_back(&Read(op.inputs[i + 1]));
  for (size_t i = 0; i < operands.size(); ++i) {
    Bind(body.inputs[i], operands[i]->dtype, Plus(operands[i]->rank, i < carried ? 0 : -1));
  }
  for (const Op& inner : body.ops) Add(inner);
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    const Value& like = i < carried ? *operands[i] : Read(body.outputs[i]);
    Bind(op.outputs[i], like.dtype, Plus(like.rank, i < carried ? 0 : 1));
  }
}

}  // namespace caffe2_lite
