#include "onnx_import/import.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/memory/mapping.h"
#include "caffe2_lite/translation/unique_names.h"
#include "onnx_import/decode.h"
#include "onnx_import/graph_translator.h"
#include "onnx_import/inline_functions.h"
#include "onnx_import/opsets.h"
#include "onnx_import/split_nets.h"

namespace caffe2_lite {
namespace {

// Names that are only read count too, or a misspelt one could find a generated blob.
void Reserve(const OnnxGraph& graph, UniqueNames& names) {
  for (const std::string_view name : DefinedNames(graph)) names.Reserve(name);
  for (const ValueInfo& output : graph.outputs) names.Reserve(output.name);
  for (const OnnxNode& node : graph.nodes) {
    for (const std::string& name : node.inputs) names.Reserve(name);
    for (const OnnxGraph* subgraph : SubgraphsOf(node)) Reserve(*subgraph, names);
  }
}

}  // namespace

NetPair ImportOnnx(const ByteRange& model, const ImportOptions& options) {
  OnnxModel decoded = DecodeModel(model, options.files);
  if (const SharedBytes* const bytes = model.in_memory()) ReleasePages(*bytes);
  Metadata metadata = std::move(decoded.metadata);
  UniqueNames names;
  Reserve(decoded.graph, names);
  const OnnxGraph graph = InlineFunctions(std::move(decoded), names);
  std::vector<Error> found;
  std::vector<Error>& problems = options.problems != nullptr ? *options.problems : found;
  if (!options.newer_opsets) std::ranges::move(FindNewerOpsets(graph), std::back_inserter(problems));
  Net net = GraphTranslator::Translate(graph, names, problems);
  C2L_CHECK(found.size() != 1, found[0]);
  C2L_CHECK(found.empty(), "the model has ", found.size(), " problems:\n  ", Join(found, "\n  "));
  net.metadata = std::move(metadata);
  return SplitNets(std::move(net));
}

}  // namespace caffe2_lite
