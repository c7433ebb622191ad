// What a translation of one ONNX node works with.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/net/net.h"
#include "onnx_import/graph_translator.h"

namespace caffe2_lite {

class NodeTranslator;

// Emits the native operators that do a node's work, or throws Error with the reason why it cannot.
using Rule = std::function<void(NodeTranslator& node)>;

// Nothing of a node is ignored: once its rule returns, an input or attribute that the rule did not ask for is an error,
// and so is an output that it did not write. A rule need not care which net an operator belongs in: whatever depends
// only on weights moves to the init net afterwards.
class NodeTranslator {
 public:
  NodeTranslator(const OnnxNode& node, GraphTranslator& graph);

  // Reading the node.

  const std::string& type() const { return node_.type; }
  int64_t opset() const { return *node_.opset; }

  // Throws if the input was left out.
  std::string Input(size_t index);
  // Empty if the input was left out.
  std::string OptionalInput(size_t index);
  const std::vector<std::string>& Inputs();
  // Empty if the output was left out, which Emit accepts.
  std::string Output(size_t index) const;
  const std::vector<std::string>& Outputs() const { return node_.outputs; }

  const Args& attributes() const { return attributes_.get(); }
  // For attributes that have no bearing on inference.
  void Ignore(std::initializer_list<std::string_view> names) const;
  // The attributes that were not asked for so far, to pass to an operator, which then checks them.
  Args TakeAttributes() const;
  // Whether there is such a graph attribute that Subgraph was not yet asked for.
  bool HasSubgraph(std::string_view name) const;
  // A graph attribute as a subnet.
  std::shared_ptr<const Net> Subgraph(std::string_view name);

  // What is certain about a blob, which may be nothing.
  const KnownBlob& Known(const std::string& blob) const;

  // Writing operators. Each is validated, and carries the node's name.

  void Emit(std::string type, std::vector<std::string> inputs, std::vector<std::string> outputs, Args args = {});
  // Emits an operator whose one output is a new blob, and returns its name.
  std::string Compute(const std::string& type, std::vector<std::string> inputs, Args args = {});
  std::string Constant(Tensor value, std::string_view hint = "constant");
  // A constant 1-D tensor of int64.
  std::string Ints(const std::vector<int64_t>& values, std::string_view hint = "ints");
  // A constant scalar with the element type of the blob `like`.
  std::string ScalarLike(float value, const std::string& like, std::string_view hint = "scalar");
  // A name that is used nowhere else, in any scope: "OUTPUT/HINT".
  std::string NewName(std::string_view hint);

  // For GraphTranslator.

  void Translate(const Rule& rule);
  // After a failure. It translates the remaining subgraphs, so that their problems are reported with the node's.
  Op AsWritten();

 private:
  void ReadAttributes();
  void CheckNothingIsIgnored() const;

  const OnnxNode& node_;
  GraphTranslator& graph_;
  TrackedArgs attributes_;
  std::vector<const OnnxAttribute*> unread_subgraphs_;
  Args subnets_;
  std::vector<bool> input_was_read_;
  std::unordered_set<std::string_view> unwritten_outputs_;
};

}  // namespace caffe2_lite
