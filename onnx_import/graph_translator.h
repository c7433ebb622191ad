#pragma once

#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/error.h"
#include "caffe2_lite/execution/fact_analysis.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/translation/unique_names.h"
#include "onnx_import/onnx_model.h"

namespace caffe2_lite {

// Turns one graph into one net, node by node. Each subgraph has a translator of its own.
class GraphTranslator {
 public:
  // Translates a model's graph. A node that cannot be translated is added to `problems`, and kept as it is written.
  static Net Translate(const OnnxGraph& graph, UniqueNames& names, std::vector<Error>& problems);

  // The rest is for NodeTranslator.
  Net TranslateSubgraph(const OnnxGraph& graph);
  UniqueNames& names() const { return names_; }
  // Exporters' annotations of intermediate blobs are often stale, and nothing enforces them, so these follow only from
  // the weights' shapes and the model's inputs.
  const FactAnalysis& facts() const { return facts_; }
  // Throws unless the operator is valid.
  void Append(Op op);

 private:
  GraphTranslator(UniqueNames& names, std::vector<Error>& problems, const GraphTranslator* outer)
      : names_(names),
        problems_(problems),
        is_subgraph_(outer != nullptr),
        facts_(is_subgraph_ ? FactAnalysis(&outer->facts_) : FactAnalysis(FactAnalysis::Reach::kShapes)) {}

  Net Run(const OnnxGraph& graph);
  void AddInput(ValueInfo input);
  void AddNode(const OnnxNode& node);

  UniqueNames& names_;
  std::vector<Error>& problems_;
  bool is_subgraph_;
  FactAnalysis facts_;
  Net net_;
};

}  // namespace caffe2_lite
