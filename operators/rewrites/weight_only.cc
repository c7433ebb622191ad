// Keeps weight-only quantised weights where a GEMM finds them, which is directly behind their DequantizeLinear.
#include <algorithm>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/quantized_matrix.h"
#include "operators/quantized/quantize.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

bool ReadsQuantizedActivations(const Use& use) {
  const Value* const x = use.node->inputs[0];
  return x != nullptr && (x->ProducedBy("Dequantize") != nullptr || x->ProducedBy("DequantizeLinear") != nullptr);
}

// PyTorch writes a linear layer as DequantizeLinear, Transpose and MatMul. This transposes the integers instead.
RewriteResult TransposeQuantized(Graph& graph, Node& transpose) {
  const Node* const dequantize = transpose.input(0).ProducedBy("DequantizeLinear");
  if (dequantize == nullptr || PermOf(transpose) != Shape{1, 0}) return NoMatch();
  const auto is_constant = [](const Value* input) { return input == nullptr || input->tensor() != nullptr; };
  if (!std::ranges::all_of(dequantize->inputs, is_constant)) return NoMatch();
  const Tensor& values = *dequantize->input(0).tensor();
  const int64_t axis = ArgsOf<LinearQuantizationArgs>(*dequantize).axis;
  if (values.rank() != 2 || !CodeFormat::kElementTypes.Contains(values.dtype()) || axis < -2 || axis > 1)
    return NoMatch();
  if (std::ranges::any_of(transpose.output().uses, ReadsQuantizedActivations))
    return Declined("an integer layer may take the weights as they lie");

  NodeSpec spec = {dequantize->type(), dequantize->inputs, dequantize->args, dequantize};
  spec.args.Set("axis", int64_t{1} - NormalizeAxis(axis, 2));
  for (Value*& input : spec.inputs) {
    if (input != nullptr && input->tensor()->rank() == 2) input = &InsertTranspose(graph, transpose, *input, {1, 0});
  }
  graph.Replace(transpose, std::move(spec));
  return Applied();
}

}  // namespace

void RegisterWeightOnly(Registry& registry) {
  registry.Add({"transpose-quantized-weights", Stage::kSimplify, {"Transpose"}, TransposeQuantized, Target::kHost});
}

}  // namespace caffe2_lite
