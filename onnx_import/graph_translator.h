#pragma once

#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/translation/unique_names.h"
#include "onnx_import/onnx_model.h"

namespace caffe2_lite {

// What is certain about a blob before anything runs. Exporters' annotations of inner blobs are often stale, and nothing
// enforces them, so this follows only from constants and from the model's inputs. No value is certain, since a feed can
// stand in for any weight.
struct KnownBlob {
  DType dtype = DType::kUndefined;
  std::optional<std::vector<Dimension>> shape = {};

  // The size along an axis, if the blob has this rank and the size is fixed.
  std::optional<int64_t> SizeAlong(size_t axis, size_t rank) const;
};

// Turns one graph into one net, node by node. Each subgraph has a translator of its own.
class GraphTranslator {
 public:
  // Translates a model's graph. A node that cannot be translated is added to `problems`, and kept as it is written.
  static Net Translate(const OnnxGraph& graph, UniqueNames& names, std::vector<std::string>& problems);

  // The rest is for NodeTranslator.
  Net TranslateSubgraph(const OnnxGraph& graph);
  UniqueNames& names() const { return names_; }
  // Null if no blob of this name is in scope.
  const KnownBlob* Find(const std::string& name) const;
  // Throws unless the operator is valid.
  void Append(Op op);

 private:
  GraphTranslator(UniqueNames& names, std::vector<std::string>& problems, const GraphTranslator* outer)
      : names_(names), problems_(problems), outer_(outer) {}

  Net Run(const OnnxGraph& graph);
  KnownBlob KnownResult(const Op& op) const;
  void AddInput(ValueInfo input);
  void AddNode(const OnnxNode& node);

  UniqueNames& names_;
  std::vector<std::string>& problems_;
  const GraphTranslator* outer_;
  NameMap<KnownBlob> blobs_;
  Net net_;
};

}  // namespace caffe2_lite
