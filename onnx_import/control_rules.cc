// Operators with subgraphs, sequences and optionals.
#include <memory>
#include <utility>

#include "onnx_import/rules.h"

namespace caffe2_lite {
namespace {

// Before opset 9 every operand has a batch axis first, and each entry of the batch has its own length. That is a scan
// over the batch, whose body is the scan of one entry.
void TranslateBatchedScan(NodeTranslator& node) {
  Op entry = {.type = "Scan",
              .args = {{"body", node.Subgraph("body")},
                       {"num_scan_inputs", node.attributes().Int("num_scan_inputs")},
                       {"scan_input_directions", node.attributes().Ints("directions")}}};
  Net body = {.name = "batch"};
  std::vector<std::string> inputs = {""};
  for (const std::string& input : node.Inputs()) {
    entry.inputs.push_back(input.empty() ? "" : node.NewName("entry"));
    if (input.empty()) continue;
    inputs.push_back(input);
    body.inputs.push_back(entry.inputs.back());
  }
  while (entry.outputs.size() < node.Outputs().size()) entry.outputs.push_back(node.NewName("result"));
  body.outputs = entry.outputs;
  body.ops.push_back(std::move(entry));
  const Args args = {{"body", std::make_shared<const Net>(std::move(body))},
                     {"num_scan_inputs", std::ssize(inputs) - 1}};
  node.Emit("Scan", std::move(inputs), node.Outputs(), args);
}

}  // namespace

void TranslateIf(NodeTranslator& node) {
  const Args branches = {{"then_net", node.Subgraph("then_branch")}, {"else_net", node.Subgraph("else_branch")}};
  node.Emit("If", node.Inputs(), node.Outputs(), branches);
}

// The native operator's iteration number is a scalar, but a body may declare it as a list of one.
void TranslateLoop(NodeTranslator& node) {
  const std::vector<ValueInfo> declared = node.SubgraphInputs("body");
  Net body = *node.Subgraph("body");
  if (!body.inputs.empty() && declared[0].shape && declared[0].shape->size() == 1) {
    const std::string list = std::exchange(body.inputs[0], node.NewName("iteration"));
    body.ops.insert(body.ops.begin(), {"ExpandDims", {body.inputs[0], node.Ints({0}, "axis")}, {list}});
  }
  node.Emit(node.type(), node.Inputs(), node.Outputs(), {{"body", std::make_shared<const Net>(std::move(body))}});
}

void TranslateWithBody(NodeTranslator& node) {
  node.Emit(node.type(), node.Inputs(), node.Outputs(), {{"body", node.Subgraph("body")}});
}

void TranslateScan(NodeTranslator& node) {
  if (node.opset() < 9) return TranslateBatchedScan(node);
  std::vector<std::string> inputs = node.Inputs();
  inputs.insert(inputs.begin(), "");
  Args args = node.TakeAttributes();
  args.Set("body", node.Subgraph("body"));
  node.Emit("Scan", std::move(inputs), node.Outputs(), std::move(args));
}

// An empty blob has no type.
void TranslateOptional(NodeTranslator& node) {
  node.Ignore({"type"});
  Forward(node, "Optional");
}

void TranslateSequenceEmpty(NodeTranslator& node) {
  node.Finish("SequenceConstruct", {},
              {{"dtype", node.attributes().Int("dtype", static_cast<int64_t>(DType::kFloat32))}});
}

}  // namespace caffe2_lite
