#include "onnx_import/node_translator.h"

#include <algorithm>
#include <utility>

namespace caffe2_lite {
namespace {

// Until this opset, a node could say which inputs it may overwrite.
constexpr int64_t kFirstOpsetWithoutConsumedInputs = 6;

}  // namespace

NodeTranslator::NodeTranslator(const OnnxNode& node, GraphTranslator& graph)
    : node_(node),
      graph_(graph),
      attributes_({}),
      input_was_read_(node.inputs.size()),
      unwritten_outputs_(node.outputs.begin(), node.outputs.end()) {
  unwritten_outputs_.erase("");
  for (const OnnxAttribute& attribute : node.attributes) {
    if (std::holds_alternative<OnnxAttribute::Graph>(attribute.value)) unread_subgraphs_.push_back(&attribute);
  }
}

std::string NodeTranslator::Input(size_t index) {
  std::string name = OptionalInput(index);
  C2L_CHECK(!name.empty(), "input ", index, " is required");
  return name;
}

std::string NodeTranslator::OptionalInput(size_t index) {
  if (index >= node_.inputs.size()) return "";
  input_was_read_[index] = true;
  return node_.inputs[index];
}

const std::vector<std::string>& NodeTranslator::Inputs() {
  input_was_read_.assign(node_.inputs.size(), true);
  return node_.inputs;
}

std::string NodeTranslator::Output(size_t index) const {
  return index < node_.outputs.size() ? node_.outputs[index] : "";
}

void NodeTranslator::Ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) attributes().Has(name);
}

Args NodeTranslator::TakeAttributes() const {
  Args rest = attributes_.Unread();
  for (const auto& [name, _] : rest) Ignore({name});
  return rest;
}

bool NodeTranslator::HasSubgraph(std::string_view name) const {
  return std::ranges::count(unread_subgraphs_, name, &OnnxAttribute::name) > 0;
}

std::shared_ptr<const Net> NodeTranslator::Subgraph(std::string_view name) {
  const auto found = std::ranges::find(unread_subgraphs_, name, &OnnxAttribute::name);
  C2L_CHECK(found != unread_subgraphs_.end(), "the attribute ", Quoted(name), " is required and must be a graph");
  const OnnxGraph& graph = *std::get<OnnxAttribute::Graph>((*found)->value);
  unread_subgraphs_.erase(found);
  auto subnet = std::make_shared<const Net>(graph_.TranslateSubgraph(graph));
  subnets_.Set(std::string(name), subnet);
  return subnet;
}

const KnownBlob& NodeTranslator::Known(const std::string& blob) const {
  static const KnownBlob nothing;
  const KnownBlob* known = graph_.Find(blob);
  return known != nullptr ? *known : nothing;
}

void NodeTranslator::Emit(std::string type, std::vector<std::string> inputs, std::vector<std::string> outputs,
                          Args args) {
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  for (const std::string& name : outputs) unwritten_outputs_.erase(name);
  graph_.Append({std::move(type), std::move(inputs), std::move(outputs), std::move(args), node_.name});
}

std::string NodeTranslator::Compute(const std::string& type, std::vector<std::string> inputs, Args args) {
  std::string output = NewName(type);
  Emit(type, std::move(inputs), {output}, std::move(args));
  return output;
}

std::string NodeTranslator::Constant(Tensor value, std::string_view hint) {
  std::string output = NewName(hint);
  Emit("GivenTensorFill", {}, {output}, {{"values", std::move(value)}});
  return output;
}

std::string NodeTranslator::Ints(const std::vector<int64_t>& values, std::string_view hint) {
  return Constant(Tensor::FromValues({std::ssize(values)}, values), hint);
}

std::string NodeTranslator::ScalarLike(float value, const std::string& like, std::string_view hint) {
  const std::string scalar = Constant(Tensor::FromValues<float>({}, {value}), hint);
  return Known(like).dtype == DType::kFloat32 ? scalar : Compute("CastLike", {scalar, like});
}

std::string NodeTranslator::NewName(std::string_view hint) {
  const auto output = std::ranges::find_if_not(node_.outputs, &std::string::empty);
  return graph_.NewName(StrCat(output != node_.outputs.end() ? *output : node_.type, "/", hint));
}

void NodeTranslator::Translate(const Rule& rule) {
  for (const std::string& name : node_.inputs) {
    C2L_CHECK(name.empty() || graph_.Find(name) != nullptr, "it reads ", Quoted(name),
              ", which is no input, initializer or output of a node");
  }
  ReadAttributes();
  rule(*this);
  CheckNothingIsIgnored();
}

Op NodeTranslator::AsWritten() {
  while (!unread_subgraphs_.empty()) Subgraph(unread_subgraphs_.front()->name);
  Op op = {node_.type, node_.inputs, node_.outputs,
           subnets_,   node_.name,   node_.domain.empty() ? "ai.onnx" : node_.domain};
  for (const auto& [name, value] : node_.attributes) {
    if (const auto* plain = std::get_if<ArgValue>(&value)) op.args.Set(name, *plain);
  }
  return op;
}

void NodeTranslator::ReadAttributes() {
  Args args;
  for (const auto& [name, value] : node_.attributes) {
    if (const auto* unsupported = std::get_if<OnnxAttribute::Unsupported>(&value)) {
      Fail("the attribute ", Quoted(name), " has the type ", unsupported->type, ", which is not supported");
    }
    C2L_CHECK(!std::holds_alternative<OnnxAttribute::Reference>(value), "the attribute ", Quoted(name),
              " is a reference, but the node is not in a function");
    C2L_CHECK(!args.Has(name), "the attribute ", Quoted(name), " is given twice");
    if (const auto* plain = std::get_if<ArgValue>(&value)) args.Set(name, *plain);
  }
  if (node_.domain.empty() && opset() < kFirstOpsetWithoutConsumedInputs) args.Erase("consumed_inputs");
  attributes_ = TrackedArgs(std::move(args));
}

void NodeTranslator::CheckNothingIsIgnored() const {
  const Args unread = attributes_.Unread();
  C2L_CHECK(unread.empty() && unread_subgraphs_.empty(), "the attribute ",
            Quoted(unread.empty() ? unread_subgraphs_[0]->name : unread.begin()->first), " is not supported");
  for (size_t i = 0; i < node_.inputs.size(); ++i) {
    C2L_CHECK(input_was_read_[i] || node_.inputs[i].empty(), "the operator has no input ", i, " to take ",
              Quoted(node_.inputs[i]));
  }
  for (size_t i = 0; i < node_.outputs.size(); ++i) {
    C2L_CHECK(!unwritten_outputs_.contains(node_.outputs[i]), "the operator has no output ", i, " to write to ",
              Quoted(node_.outputs[i]));
  }
}

}  // namespace caffe2_lite
