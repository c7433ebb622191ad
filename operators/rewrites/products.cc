// Puts products with constant weights on the packed kernel, and what follows them into its epilogue.
#include <span>
#include <utility>

#include "caffe2_lite/graph/exact_layers.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/runtime.h"
#include "operators/common/quantized_matrix.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/nn/matmul.h"
#include "operators/rewrites/match.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

RewriteResult MatMulToFC(Graph& graph, Node& product) {
  const Tensor* w = product.input(1).tensor();
  if (w == nullptr || w->rank() != 2) return NoMatch();
  const auto [trans_a, trans_b] = ArgsOf<MatMulArgs>(product);
  if (trans_a) return Declined("A is transposed");
  graph.Replace(product, {trans_b ? "FC" : "FCTransposed", product.inputs, {{"axis", int64_t{-1}}}});
  return Applied();
}

// Picking columns of a layer's result is picking rows of its weights. It is how Caffe2 nets' gates are put in order.
RewriteResult GatherIntoFC(Graph& graph, Node& gather) {
  const Node* fc = gather.input(0).ProducedBy("FC");
  const Tensor* columns = gather.input(1).tensor();
  if (fc == nullptr || columns == nullptr || columns->rank() != 1) return NoMatch();
  if (!gather.input(0).IsLastAxis(ArgsOf<GatherArgs>(gather).axis)) return NoMatch();
  if (!gather.input(0).IsPrivateTo(gather)) return Declined("the product is kept or shared");
  NodeSpec picked = {"FC", fc->inputs, fc->args, fc};
  const auto is_variable = [](const Value* value) { return value != nullptr && value->tensor() == nullptr; };
  if (is_variable(fc->inputs[1]) || is_variable(fc->inputs[2])) return Declined("the weights are not constant");
  if (QuantizedMatrixOf(*fc->input(1).tensor()) != nullptr) return Declined("the weights would not stay quantised");
  const Shape& shape = fc->input(1).tensor()->shape();
  if (shape.empty() || columns->size() > shape[0]) return Declined("it would make the product larger");
  for (Value*& weights : std::span(picked.inputs).subspan(1)) {
    if (weights != nullptr) weights = &graph.Insert(gather, {"Gather", {weights, gather.inputs[1]}});
  }
  graph.Replace(gather, std::move(picked));
  return Applied();
}

RewriteResult PackFC(Graph& graph, Node& fc) {
  if (fc.input(1).tensor() == nullptr) return Declined("the weights are not constant");
  if (!ComputesInFloat32(fc.input(1).dtype)) return Declined("there is no packed kernel for the element type");
  const bool transposed = ArgsOf<FcArgs>(fc).transposed;
  if (const Runtime& runtime = graph.runtime(); runtime.use == Device::Use::kRunning)
    PackWhileLoading(*fc.input(1).tensor(), transposed, runtime.threads);
  Args args = fc.args;
  args.Set("axis", ArgsOf<FcArgs>(fc).axis);
  args.Set("transposed", int64_t{transposed});
  graph.Replace(fc, {"PackedFC", fc.inputs, std::move(args)});
  return Applied();
}

// The producer of `value` if it has a LayerEpilogue that is still without an activation.
const Node* OpenEpilogueOf(const Value& value) {
  const Node* node = value.producer;
  const bool has_epilogue = node != nullptr && node->schema->has_epilogue(*node);
  return has_epilogue && !LayerEpilogue::HasActivation(node->args) ? node : nullptr;
}

RewriteResult FuseResidual(Graph& graph, Node& add) {
  if (add.inputs.size() != 2 || add.inputs[0] == add.inputs[1]) return NoMatch();
  RewriteResult result = NoMatch();
  // The newer operand first: the other one is then ready, and no product has to wait.
  const int newer = add.input(0).id > add.input(1).id ? 0 : 1;
  for (const int side : {newer, 1 - newer}) {
    const Node* product = OpenEpilogueOf(add.input(side));
    if (product == nullptr || product->inputs[LayerEpilogue::kResidual] != nullptr) continue;
    if (!add.input(side).IsPrivateTo(add)) {
      result = Declined("the product is kept or shared");
      continue;
    }
    NodeSpec fused = {product->type(), product->inputs, product->args, product};
    fused.inputs[LayerEpilogue::kResidual] = add.inputs[1 - side];
    graph.Replace(add, std::move(fused));
    return Applied();
  }
  return result;
}

RewriteResult FuseActivation(Graph& graph, Node& node) {
  const Node* product = node.schema->is_elementwise() ? OpenEpilogueOf(node.input(0)) : nullptr;
  if (product == nullptr) return NoMatch();
  const std::optional<Activation> activation = ConstantActivation(node);
  if (!activation) return NoMatch();
  if (!node.input(0).IsPrivateTo(node)) return Declined("the product is kept or shared");
  graph.Replace(node,
                {product->type(), product->inputs, LayerEpilogue::WithActivation(product->args, *activation), product});
  return Applied();
}

// The gated feed-forward block of SwiGLU and GeGLU: two layers of one input and one size, multiplied together.
RewriteResult FuseGate(Graph& graph, Node& mul) {
  const Node* gate = mul.input(0).ProducedBy("PackedFC");
  const Node* up = mul.input(1).ProducedBy("PackedFC");
  if (gate == nullptr || up == nullptr || gate == up || gate->inputs[0] != up->inputs[0]) return NoMatch();
  if (LayerEpilogue::HasActivation(up->args)) std::swap(gate, up);
  if (LayerEpilogue::HasActivation(up->args)) return Declined("both layers have an activation");
  if (gate->inputs[LayerEpilogue::kResidual] != nullptr || up->inputs[LayerEpilogue::kResidual] != nullptr)
    return Declined("a layer has a residual");
  if (ArgsOf<FusedFcArgs>(*gate) != ArgsOf<FusedFcArgs>(*up) ||
      gate->input(1).tensor()->shape() != up->input(1).tensor()->shape()) {
    return Declined("the layers differ in form");
  }
  if (!mul.input(0).IsPrivateTo(mul) || !mul.input(1).IsPrivateTo(mul)) return Declined("a product is kept or shared");
  const Value& gated = graph.Replace(
      mul,
      {"GatedFC", {gate->inputs[0], gate->inputs[1], gate->inputs[2], up->inputs[1], up->inputs[2]}, gate->args, gate});
  InheritExactness(*gated.producer, {up});
  return Applied();
}

}  // namespace

void RegisterProducts(Registry& registry) {
  registry.Add({"matmul-to-fc", Stage::kSimplify, {"BatchMatMul"}, MatMulToFC});
  registry.Add({"gather-into-fc", Stage::kSimplify, {"Gather"}, GatherIntoFC});
  registry.Add({"pack-fc", Stage::kFuse, {"FC", "FCTransposed"}, PackFC, Target::kHost});
  registry.Add({"fuse-residual", Stage::kFuse, {"Add", "Sum"}, FuseResidual, Target::kHost});
  registry.Add({"fuse-activation", Stage::kFuse, {}, FuseActivation, Target::kHost});
  registry.Add({"fuse-gate", Stage::kFuse, {"Mul"}, FuseGate, Target::kHost});
}

}  // namespace caffe2_lite
