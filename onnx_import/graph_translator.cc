#include "onnx_import/graph_translator.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "onnx_import/node_translator.h"
#include "onnx_import/rules.h"
#include "onnx_import/sort_nodes.h"

namespace caffe2_lite {
namespace {

std::string DescribeWithOpset(const OnnxNode& node) {
  return StrCat(Describe(node), " (domain ", node.domain.empty() ? "ai.onnx" : node.domain, ", ",
                node.opset ? StrCat("opset ", *node.opset) : "no opset", ")");
}

}  // namespace

Net GraphTranslator::Translate(const OnnxGraph& graph, UniqueNames& names, std::vector<Error>& problems) {
  return GraphTranslator(names, problems, nullptr).Run(graph);
}

Net GraphTranslator::TranslateSubgraph(const OnnxGraph& graph) {
  return GraphTranslator(names_, problems_, this).Run(graph);
}

void GraphTranslator::Append(Op op) {
  facts_.AddValid(op);
  net_.ops.push_back(std::move(op));
}

Net GraphTranslator::Run(const OnnxGraph& graph) {
  const std::vector<const OnnxNode*> nodes = SortNodes(graph);
  net_.name = graph.name;
  for (const auto& [name, tensor] : graph.initializers) Append({"GivenTensorFill", {}, {name}, {{"values", tensor}}});
  for (const ValueInfo& input : graph.inputs) AddInput(input);
  for (const OnnxNode* node : nodes) AddNode(*node);
  for (const ValueInfo& output : graph.outputs) {
    if (!facts_.Has(output.name)) {
      problems_.push_back(
          MakeError("nothing writes ", Quoted(output.name), ", an output of graph ", Quoted(graph.name)));
    }
    net_.outputs.push_back(output.name);
  }
  net_.output_info = graph.outputs;
  return std::move(net_);
}

void GraphTranslator::AddInput(ValueInfo input) {
  input.has_default = facts_.HasOwn(input.name);
  // IR version 3 lists a subgraph's initializers among its inputs, but they are not parameters.
  if (is_subgraph_ && input.has_default) return;
  if (is_subgraph_) {
    facts_.Forget(input.name);
  } else if (input.shape || !input.has_default) {
    facts_.Declare(input);
  }
  net_.inputs.push_back(input.name);
  net_.input_info.push_back(std::move(input));
}

void GraphTranslator::AddNode(const OnnxNode& node) {
  NodeTranslator translator(node, *this);
  const size_t first = net_.ops.size();
  try {
    translator.Translate(FindRule(node));
  } catch (const Error& error) {
    problems_.push_back(MakeError(DescribeWithOpset(node), ": ", error));
    net_.ops.resize(first);
    net_.ops.push_back(translator.AsWritten());
  }
  for (const std::string& name : node.outputs) {
    if (!name.empty() && !facts_.HasOwn(name)) facts_.Forget(name);
  }
}

}  // namespace caffe2_lite
