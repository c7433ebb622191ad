#include "onnx_import/opsets.h"

#include <algorithm>
#include <map>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

void CollectOpsets(const OnnxGraph& graph, std::map<std::string_view, int64_t>& highest) {
  for (const OnnxNode& node : graph.nodes) {
    int64_t& opset = highest[node.domain];
    opset = std::max(opset, node.opset.value_or(0));
    for (const OnnxGraph* subgraph : SubgraphsOf(node)) CollectOpsets(*subgraph, highest);
  }
}

}  // namespace

std::optional<int64_t> NewestOpset(std::string_view domain) {
  if (domain.empty()) return kNewestOpset;
  if (domain == "ai.onnx.ml") return 5;
  if (domain == "ai.onnx.preview" || domain == "ai.onnx.preview.training" || domain == "ai.onnx.training") return 1;
  return {};
}

std::vector<Error> FindNewerOpsets(const OnnxGraph& graph) {
  std::map<std::string_view, int64_t> highest;
  CollectOpsets(graph, highest);
  std::vector<Error> problems;
  for (const auto& [domain, opset] : highest) {
    const int64_t newest = NewestOpset(domain).value_or(opset);
    if (opset <= newest) continue;
    problems.push_back(
        MakeError(ErrorCode::kUnsupported, "the model has opset ", opset, " of ", domain.empty() ? "ai.onnx" : domain,
                  ", in which operators may have changed their meaning; to read it as ", newest,
                  ", the newest that this release knows, give --newer_opsets or the option `newer_opsets`"));
  }
  return problems;
}

}  // namespace caffe2_lite
