#include "onnx_import/onnx_model.h"

#include <algorithm>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

std::vector<const OnnxGraph*> SubgraphsOf(const OnnxNode& node) {
  std::vector<const OnnxGraph*> graphs;
  for (const OnnxAttribute& attribute : node.attributes) {
    if (const auto* graph = std::get_if<OnnxAttribute::Graph>(&attribute.value)) graphs.push_back(graph->get());
  }
  return graphs;
}

std::vector<std::string_view> DefinedNames(const OnnxGraph& graph) {
  std::vector<std::string_view> names;
  names.reserve(graph.inputs.size() + graph.initializers.size() + graph.nodes.size());
  for (const ValueInfo& input : graph.inputs) names.emplace_back(input.name);
  for (const auto& [name, _] : graph.initializers) names.emplace_back(name);
  for (const OnnxNode& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

std::string Describe(const OnnxNode& node) {
  if (!node.name.empty()) return StrCat(node.type, " ", Quoted(node.name));
  const auto output = std::ranges::find_if_not(node.outputs, &std::string::empty);
  return output == node.outputs.end() ? node.type : StrCat(node.type, " writing ", Quoted(*output));
}

void CheckNesting(int depth) {
  C2L_CHECK(depth <= CurrentLimits().nesting, ErrorCode::kResource, "subgraphs are nested more than ",
            CurrentLimits().nesting, " deep, which is the limit");
}

}  // namespace caffe2_lite
