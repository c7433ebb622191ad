// What a translation of one ONNX node works with.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/translation/translator.h"
#include "onnx_import/graph_translator.h"

namespace caffe2_lite {

class NodeTranslator;

// Emits the native operators that do a node's work, or throws Error with the reason why it cannot.
using Rule = std::function<void(NodeTranslator& node)>;

// A rule need not care which net an operator belongs in: whatever depends only on weights moves to the init net
// afterwards. Each operator is validated, and carries the node's name.
class NodeTranslator final : public Translator {
 public:
  NodeTranslator(const OnnxNode& node, GraphTranslator& graph);

  int64_t opset() const { return node_.opset.value_or(1); }

  // Whether there is such a graph attribute that Subgraph was not yet asked for.
  bool HasSubgraph(std::string_view name) const;
  // What such a graph declares of its inputs. Empty if there is none.
  std::vector<ValueInfo> SubgraphInputs(std::string_view name) const;
  // A graph attribute as a subnet.
  std::shared_ptr<const Net> Subgraph(std::string_view name);

  // What is certain about a blob, which may be nothing.
  const Fact& Known(const std::string& blob) const;

  // The rule for an operator that a plug-in supplies. It keeps its domain and version.
  void EmitAsCustom();

  // For GraphTranslator.

  void Translate(const Rule& rule);
  // After a failure. It translates the remaining subgraphs, so that their problems are reported with the node's.
  Op AsWritten();

 private:
  void ReadAttributes();
  void Append(Op op) override;
  DType TypeOf(const std::string& blob) const override { return Known(blob).dtype; }

  const OnnxNode& node_;
  GraphTranslator& graph_;
  std::vector<const OnnxAttribute*> unread_subgraphs_;
  Args subnets_;
  bool is_custom_ = false;
};

}  // namespace caffe2_lite
