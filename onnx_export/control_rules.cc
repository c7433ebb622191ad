// Operators with subnets, sequences and optionals.
#include <utility>

#include "onnx_export/rules.h"

namespace caffe2_lite::onnx_export {

void ExportIf(Exporter& op) {
  const Net& then_net = *op.attributes().GetNet("then_net");
  op.Emit("If", op.Inputs(), op.AllOutputs(then_net.outputs.size()),
          {{"then_branch", op.Subgraph(then_net)}, {"else_branch", op.Subgraph(*op.attributes().GetNet("else_net"))}});
}

// ONNX Runtime wants the ranks of the iteration number and the condition. By the specification, a body can end the loop
// only if there is a `cond`.
void ExportLoop(Exporter& op) {
  Net body = *op.attributes().GetNet("body");
  std::vector<std::string> inputs = op.Inputs();
  inputs.resize(std::max<size_t>(inputs.size(), 2));
  const int rank = inputs[1].empty() ? 0 : op.facts().RankOf(inputs[1]).value_or(0);
  if (inputs[1].empty()) inputs[1] = op.Constant(Tensor::FromValues<bool>({}, {true}), "always");
  body.input_info = {{.name = body.inputs[0], .dtype = DType::kInt64, .shape = std::vector<Dimension>()},
                     {.name = body.inputs[1], .dtype = DType::kBool, .shape = std::vector<Dimension>(rank, {1})}};
  op.Emit("Loop", std::move(inputs), op.AllOutputs(body.outputs.size() - 1), {{"body", op.Subgraph(body)}});
}

void ExportOptional(Exporter& op) {
  C2L_CHECK(!op.OptionalInput(0).empty(), "it is empty, and so has no type");
  Forward(op, op.type());
}

void ExportScan(Exporter& op) {
  C2L_CHECK(op.OptionalInput(0).empty(), ErrorCode::kUnsupported, "ONNX's Scan no longer takes a length");
  Args args = op.TakeAttributes();
  const std::shared_ptr<const Net> body = args.GetNet("body");
  args.Set("body", op.Subgraph(*body));
  op.Emit("Scan", {op.Inputs().begin() + 1, op.Inputs().end()}, op.AllOutputs(body->outputs.size()), std::move(args));
}

void ExportSequenceConstruct(Exporter& op) {
  if (!op.Inputs().empty()) return op.Finish(op.type(), op.Inputs());
  op.Finish("SequenceEmpty", {}, {{"dtype", op.attributes().Int("dtype")}});
}

void ExportSequenceMap(Exporter& op) {
  const Net& body = *op.attributes().GetNet("body");
  op.Emit(op.type(), op.Inputs(), op.AllOutputs(body.outputs.size()), {{"body", op.Subgraph(body)}});
}

}  // namespace caffe2_lite::onnx_export
