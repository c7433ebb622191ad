#include "onnx_import/node_translator.h"

#include <algorithm>
#include <utility>

namespace caffe2_lite {
namespace {

// Until this opset, a node could say which inputs it may overwrite.
constexpr int64_t kFirstOpsetWithoutConsumedInputs = 6;

}  // namespace

NodeTranslator::NodeTranslator(const OnnxNode& node, GraphTranslator& graph)
    : Translator(node.type, node.inputs, node.outputs, graph.names()), node_(node), graph_(graph) {
  for (const OnnxAttribute& attribute : node.attributes) {
    if (std::holds_alternative<OnnxAttribute::Graph>(attribute.value)) unread_subgraphs_.push_back(&attribute);
  }
}

bool NodeTranslator::HasSubgraph(std::string_view name) const {
  return std::ranges::count(unread_subgraphs_, name, &OnnxAttribute::name) > 0;
}

std::vector<ValueInfo> NodeTranslator::SubgraphInputs(std::string_view name) const {
  const auto found = std::ranges::find(unread_subgraphs_, name, &OnnxAttribute::name);
  if (found == unread_subgraphs_.end()) return {};
  return std::get<OnnxAttribute::Graph>((*found)->value)->inputs;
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

const Fact& NodeTranslator::Known(const std::string& blob) const { return graph_.facts().Of(blob); }

void NodeTranslator::EmitAsCustom() {
  is_custom_ = true;
  Forward(*this, type());
}

void NodeTranslator::Append(Op op) {
  op.name = node_.name;
  if (is_custom_) {
    op.domain = node_.domain.empty() ? "ai.onnx" : node_.domain;
    op.version = opset();
  }
  graph_.Append(std::move(op));
}

void NodeTranslator::Translate(const Rule& rule) {
  for (const std::string& name : node_.inputs) {
    C2L_CHECK(name.empty() || graph_.facts().Has(name), "it reads ", Quoted(name),
              ", which is no input, initializer or output of a node");
  }
  ReadAttributes();
  rule(*this);
  C2L_CHECK(unread_subgraphs_.empty(), ErrorCode::kUnsupported, "the attribute ", Quoted(unread_subgraphs_[0]->name),
            " is not supported");
  CheckNothingIsIgnored("attribute");
}

Op NodeTranslator::AsWritten() {
  while (!unread_subgraphs_.empty()) Subgraph(unread_subgraphs_.front()->name);
  Op op = {node_.type, node_.inputs, node_.outputs,
           subnets_,   node_.name,   node_.domain.empty() ? "ai.onnx" : node_.domain};
  op.version = node_.opset.value_or(0);
  for (const auto& [name, value] : node_.attributes) {
    if (const auto* plain = std::get_if<ArgValue>(&value)) op.args.Set(name, *plain);
  }
  return op;
}

void NodeTranslator::ReadAttributes() {
  Args args;
  for (const auto& [name, value] : node_.attributes) {
    if (const auto* unsupported = std::get_if<OnnxAttribute::Unsupported>(&value)) {
      Fail(ErrorCode::kUnsupported, "the attribute ", Quoted(name), " has the type ", unsupported->type,
           ", which is not supported");
    }
    C2L_CHECK(!std::holds_alternative<OnnxAttribute::Reference>(value), "the attribute ", Quoted(name),
              " is a reference, but the node is not in a function");
    C2L_CHECK(!args.Has(name), "the attribute ", Quoted(name), " is given twice");
    if (const auto* plain = std::get_if<ArgValue>(&value)) args.Set(name, *plain);
  }
  if (node_.domain.empty() && opset() < kFirstOpsetWithoutConsumedInputs) args.Erase("consumed_inputs");
  SetAttributes(std::move(args));
}

}  // namespace caffe2_lite
