// Single operators that exporters spell out as several.
#include <array>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/math/args.h"
#include "operators/nn/activation.h"
#include "operators/nn/softmax.h"
#include "operators/rewrites/match.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

RewriteResult RemoveCopy(Graph& graph, Node& copy) {
  graph.Replace(copy.output(), copy.input(0));
  return Applied();
}

RewriteResult RemoveCast(Graph& graph, Node& cast) {
  if (!cast.schema->casts()) return NoMatch();
  const DType from = cast.input(0).dtype;
  return from != DType::kUndefined && from == cast.output().dtype ? RemoveCopy(graph, cast) : NoMatch();
}

// Reshape(Softmax(Flatten(x)), Shape(x)) is Softmax(x) if Flatten keeps just the last axis apart.
RewriteResult UnflattenSoftmax(Graph& graph, Node& reshape) {
  const Node* softmax = PrivateProducer(reshape.input(0), "Softmax", reshape);
  const Node* flatten = softmax != nullptr ? softmax->input(0).ProducedBy("Flatten") : nullptr;
  const Node* shape = reshape.input(1).ProducedBy("Shape");
  if (flatten == nullptr || shape == nullptr || !shape->args.empty() || shape->inputs[0] != flatten->inputs[0] ||
      !softmax->input(0).IsLastAxis(ArgsOf<SoftmaxArgs>(*softmax).axis)) {
    return NoMatch();
  }
  if (!flatten->input(0).IsLastAxis(ArgsOf<FlattenArgs>(*flatten).axis)) return Declined("it may span several axes");
  graph.Replace(reshape, {"Softmax", {flatten->inputs[0]}, {}, softmax});
  return Applied();
}

// GPT-2 flattens its tokens for each product. An activation goes back before the Reshape, where it can join the
// product.
RewriteResult ActivateBeforeReshape(Graph& graph, Node& node) {
  const Node* reshape =
      node.inputs.size() == 1 && node.inputs[0] != nullptr ? PrivateProducer(node.input(0), "Reshape", node) : nullptr;
  if (reshape == nullptr || !ActivationOf(node.type(), node.args)) return NoMatch();
  Value& product = reshape->input(0);
  if (!PrivateProducer(product, "FC", *reshape) && !PrivateProducer(product, "FCTransposed", *reshape))
    return NoMatch();
  Value& activated = graph.Insert(node, {node.type(), {&product}, node.args});
  graph.Replace(node, {"Reshape", {&activated, reshape->inputs[1]}, reshape->args, reshape});
  return Applied();
}

// What `value` is the mean of, along the last axis and keeping it. Otherwise null.
Value* MeanOperand(const Value& value) {
  const Node* mean = value.ProducedBy("ReduceMean");
  if (mean == nullptr || !ArgsOf<ReduceArgs>(*mean).keep_dims || mean->inputs[1] == nullptr) return nullptr;
  const Tensor* axes = mean->input(1).tensor();
  const bool is_last = axes != nullptr && axes->dtype() == DType::kInt64 && axes->size() == 1 &&
                       mean->input(0).IsLastAxis(*axes->data<int64_t>());
  return is_last ? mean->inputs[0] : nullptr;
}

// The dividend and the divisor of a / b, a * (1 / b) or a * Reciprocal(b).
std::optional<std::array<Value*, 2>> AsQuotient(const Node& node) {
  if (node.type() == "Div") return {{node.inputs[0], node.inputs[1]}};
  if (node.type() != "Mul") return {};
  for (const int side : {0, 1}) {
    const Value& inverse = node.input(1 - side);
    if (const Node* reciprocal = inverse.ProducedBy("Reciprocal")) return {{node.inputs[side], reciprocal->inputs[0]}};
    const Node* div = inverse.ProducedBy("Div");
    if (div != nullptr && ScalarBeside(div->input(0), div->input(1)) == 1.F)
      return {{node.inputs[side], div->inputs[1]}};
  }
  return {};
}

// Matches x / sqrt(mean(x^2) + epsilon), and returns x and epsilon.
std::optional<WithScalar> AsUnitScaling(const Node& node) {
  const auto quotient = AsQuotient(node);
  if (!quotient) return {};
  const auto [x, root] = *quotient;
  const Node* sqrt = !root->fetched && root->uses.size() == 1 ? root->ProducedBy("Sqrt") : nullptr;
  const Node* add = sqrt != nullptr ? sqrt->input(0).ProducedBy("Add") : nullptr;
  const std::optional<WithScalar> variance = add != nullptr ? SplitScalar(*add) : std::nullopt;
  const Value* square = variance ? MeanOperand(*variance->operand) : nullptr;
  if (!variance || square == nullptr || !IsSquareOf(*square, *x)) return {};
  return {{x, variance->scalar}};
}

// That times a scale is RMSNormalization, or LayerNormalization if x is something less its mean.
RewriteResult FuseLayerNorm(Graph& graph, Node& mul) {
  for (const int side : {0, 1}) {
    const Value& unit = mul.input(side);
    const auto match = unit.producer != nullptr && unit.IsPrivateTo(mul) ? AsUnitScaling(*unit.producer) : std::nullopt;
    if (!match) continue;
    const Tensor* scale = mul.input(1 - side).tensor();
    if (scale == nullptr || scale->rank() != 1) return Declined("the scale is not a constant vector");
    const Node* sub = match->operand->ProducedBy("Sub");
    const bool centres = sub != nullptr && MeanOperand(sub->input(1)) == sub->inputs[0];
    // Mul would stretch a last axis of size 1, and a normalisation would not. Otherwise Expand costs nothing.
    Value& x =
        graph.Insert(mul, {"Expand", {centres ? sub->inputs[0] : match->operand, &AddInts(graph, scale->shape())}});
    graph.Replace(mul, {centres ? "LayerNormalization" : "RMSNormalization",
                        {&x, mul.inputs[1 - side]},
                        {{"epsilon", match->scalar}}});
    return Applied();
  }
  return NoMatch();
}

RewriteResult FuseLayerNormBias(Graph& graph, Node& add) {
  for (const int side : {0, 1}) {
    const Node* norm = PrivateProducer(add.input(side), "LayerNormalization", add);
    if (norm == nullptr || norm->inputs[2] != nullptr) continue;
    const Tensor* scale = norm->input(1).tensor();
    const Tensor* bias = add.input(1 - side).tensor();
    if (scale == nullptr || bias == nullptr || bias->shape() != scale->shape()) continue;
    graph.Replace(add,
                  {"LayerNormalization", {norm->inputs[0], norm->inputs[1], add.inputs[1 - side]}, norm->args, norm});
    return Applied();
  }
  return NoMatch();
}

}  // namespace

void RegisterIdioms(Registry& registry) {
  registry.Add({"remove-copy", Stage::kSimplify, {"Copy"}, RemoveCopy});
  registry.Add({"remove-cast", Stage::kSimplify, {}, RemoveCast});
  registry.Add({"unflatten-softmax", Stage::kSimplify, {"Reshape"}, UnflattenSoftmax});
  registry.Add({"fuse-layer-norm", Stage::kSimplify, {"Mul"}, FuseLayerNorm});
  registry.Add({"fuse-layer-norm-bias", Stage::kSimplify, {"Add"}, FuseLayerNormBias});
  // Not before the activations that are spelt out have been recognised.
  registry.Add({"activate-before-reshape", Stage::kLayout, {}, ActivateBeforeReshape});
}

}  // namespace caffe2_lite
