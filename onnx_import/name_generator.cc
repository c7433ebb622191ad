#include "onnx_import/name_generator.h"

#include "caffe2_lite/base/check.h"
#include "onnx_import/onnx_model.h"

namespace caffe2_lite {

std::string NameGenerator::New(const std::string& stem) {
  std::string name = stem;
  while (name.empty() || !taken_.Add(name).second) name = StrCat(stem, "_", ++taken_[stem]);
  return name;
}

// Names that are only read count too, or a misspelt one could find a generated blob.
void NameGenerator::Reserve(const OnnxGraph& graph) {
  for (const std::string_view name : DefinedNames(graph)) taken_.Add(name);
  for (const ValueInfo& output : graph.outputs) taken_.Add(output.name);
  for (const OnnxNode& node : graph.nodes) {
    for (const std::string& name : node.inputs) taken_.Add(name);
    for (const OnnxGraph* subgraph : SubgraphsOf(node)) Reserve(*subgraph);
  }
}

}  // namespace caffe2_lite
