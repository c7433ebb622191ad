// Single operators that exporters spell out as several.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "caffe2_lite/operator/registry.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

RewriteResult RemoveCopy(Graph& graph, Node& copy) {
  graph.Replace(copy.output(), copy.input(0));
  return Applied();
}

// Reshape(Softmax(Flatten(x)), Shape(x)) is Softmax(x) if Flatten keeps just the last axis apart.
RewriteResult UnflattenSoftmax(Graph& graph, Node& reshape) {
  const Node* softmax = PrivateProducer(reshape.input(0), "Softmax", reshape);
  const Node* flatten = softmax != nullptr ? softmax->input(0).ProducedBy("Flatten") : nullptr;
  const Node* shape = reshape.input(1).ProducedBy("Shape");
  if (flatten == nullptr || shape == nullptr || !shape->args.empty() || shape->inputs[0] != flatten->inputs[0] ||
      !IsLastAxis(softmax->args.Int("axis", -1), softmax->input(0))) {
    return NoMatch();
  }
  if (!IsLastAxis(flatten->args.Int("axis", 1), flatten->input(0))) return Declined("it may span several axes");
  graph.Replace(reshape, {"Softmax", {flatten->inputs[0]}, {}, softmax});
  return Applied();
}

RewriteResult FuseSwish(Graph& graph, Node& mul) {
  for (const int side : {0, 1}) {
    const Node* sigmoid = mul.input(1 - side).ProducedBy("Sigmoid");
    if (sigmoid == nullptr || sigmoid->inputs[0] != mul.inputs[side]) continue;
    if (!sigmoid->output().IsPrivateTo(mul)) return Declined("the sigmoid is kept or shared");
    graph.Replace(mul, {"Swish", {mul.inputs[side]}});
    return Applied();
  }
  return NoMatch();
}

// Whether `value` is 1 + erf(x / sqrt(2)).
bool IsTwiceNormalCdf(const Value& value, const Value& x) {
  const Node* add = value.ProducedBy("Add");
  const std::optional<WithScalar> sum = add != nullptr ? SplitScalar(*add) : std::nullopt;
  const Node* erf = sum && sum->scalar == 1 ? PrivateProducer(*sum->operand, "Erf", *add) : nullptr;
  if (erf == nullptr || erf->input(0).producer == nullptr) return false;
  const std::optional<WithScalar> scaled = AsScaling(*erf->input(0).producer);
  return scaled && scaled->operand == &x && std::abs(scaled->scalar * std::numbers::sqrt2 - 1) < 1e-6;
}

// The product of x, 0.5 and 1 + erf(x / sqrt(2)), in any order.
RewriteResult FuseGelu(Graph& graph, Node& mul) {
  for (const int side : {0, 1}) {
    const Node* inner = PrivateProducer(mul.input(side), "Mul", mul);
    if (inner == nullptr) continue;
    const std::array factors = {mul.inputs[1 - side], inner->inputs[0], inner->inputs[1]};
    std::array order = {0, 1, 2};
    do {
      Value& x = *factors[order[0]];
      if (ScalarBeside(*factors[order[1]], x) == 0.5F && IsTwiceNormalCdf(*factors[order[2]], x)) {
        graph.Replace(mul, {"Gelu", {&x}});
        return Applied();
      }
    } while (std::ranges::next_permutation(order).found);
  }
  return NoMatch();
}

// What `value` is the mean of, along the last axis and keeping it. Otherwise null.
Value* MeanOperand(const Value& value) {
  const Node* mean = value.ProducedBy("ReduceMean");
  if (mean == nullptr || !mean->args.Bool("keepdims", true) || mean->inputs[1] == nullptr) return nullptr;
  const Tensor* axes = mean->input(1).tensor();
  const bool is_last = axes != nullptr && axes->dtype() == DType::kInt64 && axes->size() == 1 &&
                       IsLastAxis(*axes->data<int64_t>(), mean->input(0));
  return is_last ? mean->inputs[0] : nullptr;
}

bool IsSquareOf(const Value& value, const Value& root) {
  if (const Node* mul = value.ProducedBy("Mul")) return mul->inputs[0] == &root && mul->inputs[1] == &root;
  const Node* pow = value.ProducedBy("Pow");
  return pow != nullptr && pow->inputs[0] == &root && ScalarBeside(pow->input(1), root) == 2.F;
}

// Matches (x - mean) / sqrt(mean((x - mean)^2) + epsilon), and returns x and epsilon.
std::optional<WithScalar> AsStandardization(const Node& div) {
  const Node* sub = div.input(0).ProducedBy("Sub");
  const Node* sqrt = PrivateProducer(div.input(1), "Sqrt", div);
  const Node* add = sqrt != nullptr ? sqrt->input(0).ProducedBy("Add") : nullptr;
  const std::optional<WithScalar> variance = add != nullptr ? SplitScalar(*add) : std::nullopt;
  if (sub == nullptr || !variance || MeanOperand(sub->input(1)) != sub->inputs[0]) return {};
  const Value* square = MeanOperand(*variance->operand);
  if (square == nullptr || !IsSquareOf(*square, div.input(0))) return {};
  return {{sub->inputs[0], variance->scalar}};
}

RewriteResult FuseLayerNorm(Graph& graph, Node& mul) {
  for (const int side : {0, 1}) {
    const Node* div = PrivateProducer(mul.input(side), "Div", mul);
    const std::optional<WithScalar> match = div != nullptr ? AsStandardization(*div) : std::nullopt;
    if (!match) continue;
    const Tensor* scale = mul.input(1 - side).tensor();
    if (scale == nullptr || scale->rank() != 1) return Declined("the scale is not a constant vector");
    // Mul would stretch a last axis of size 1, and LayerNormalization would not. Otherwise Expand costs nothing.
    Value& x = graph.Insert(mul, {"Expand", {match->operand, &AddInts(graph, scale->shape())}});
    graph.Replace(mul, {"LayerNormalization", {&x, mul.inputs[1 - side]}, {{"epsilon", match->scalar}}});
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
  registry.Add({"unflatten-softmax", Stage::kSimplify, {"Reshape"}, UnflattenSoftmax});
  registry.Add({"fuse-swish", Stage::kSimplify, {"Mul"}, FuseSwish});
  registry.Add({"fuse-gelu", Stage::kSimplify, {"Mul"}, FuseGelu});
  registry.Add({"fuse-layer-norm", Stage::kSimplify, {"Mul"}, FuseLayerNorm});
  registry.Add({"fuse-layer-norm-bias", Stage::kSimplify, {"Add"}, FuseLayerNormBias});
}

}  // namespace caffe2_lite
