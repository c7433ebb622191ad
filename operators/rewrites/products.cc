// Puts products with constant weights on the packed kernel, and what follows them into its epilogue.
#include <limits>

#include "caffe2_lite/operator/registry.h"
#include "operators/fused/tail.h"
#include "operators/nn/activation.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

RewriteResult MatMulToFC(Graph& graph, Node& product) {
  const Tensor* w = product.input(1).tensor();
  if (w == nullptr || w->rank() != 2) return NoMatch();
  if (product.args.Bool("trans_a", false)) return Declined("A is transposed");
  const bool trans_b = product.args.Bool("trans_b", false);
  graph.Replace(product, {trans_b ? "FC" : "FCTransposed", product.inputs, {{"axis", int64_t{-1}}}});
  return Applied();
}

RewriteResult PackFC(Graph& graph, Node& fc) {
  if (fc.input(1).tensor() == nullptr) return Declined("the weights are not constant");
  if (!ComputesInFloat32(fc.input(1).dtype)) return Declined("there is no packed kernel for the element type");
  NodeSpec packed = {"PackedFC", fc.inputs, fc.args};
  if (fc.type() == "FCTransposed") packed.args.Set("transposed", int64_t{1});
  graph.Replace(fc, std::move(packed));
  return Applied();
}

// The producer of `value` if it has a Tail that is still without an activation.
const Node* OpenTailOf(const Value& value) {
  const Node* node = value.producer;
  const bool has_tail = node != nullptr && (node->type() == "PackedFC" || node->type().starts_with("ChannelsLastConv"));
  return has_tail && !Tail::HasActivation(node->args) ? node : nullptr;
}

RewriteResult FuseResidual(Graph& graph, Node& add) {
  if (add.inputs.size() != 2 || add.inputs[0] == add.inputs[1]) return NoMatch();
  RewriteResult result = NoMatch();
  // The newer operand first: the other one is then ready, and no product has to wait.
  const int newer = add.input(0).id > add.input(1).id ? 0 : 1;
  for (const int side : {newer, 1 - newer}) {
    const Node* product = OpenTailOf(add.input(side));
    if (product == nullptr || product->inputs[Tail::kResidual] != nullptr) continue;
    if (!add.input(side).IsPrivateTo(add)) {
      result = Declined("the product is kept or shared");
      continue;
    }
    NodeSpec fused = {product->type(), product->inputs, product->args, product};
    fused.inputs[Tail::kResidual] = add.inputs[1 - side];
    graph.Replace(add, std::move(fused));
    return Applied();
  }
  return result;
}

std::optional<Activation> ClipWithConstantBounds(const Node& clip) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto bound = [&](int input, float absent) {
    return clip.inputs[input] != nullptr ? ScalarBeside(clip.input(input), clip.input(input)) : absent;
  };
  const std::optional<float> low = bound(1, -kInfinity);
  const std::optional<float> high = bound(2, kInfinity);
  return low && high ? std::optional(Activation{Activation::Kind::kClip, *low, *high}) : std::nullopt;
}

RewriteResult FuseActivation(Graph& graph, Node& node) {
  const Node* product = node.schema->is_elementwise() ? OpenTailOf(node.input(0)) : nullptr;
  if (product == nullptr) return NoMatch();
  const std::optional<Activation> activation =
      node.type() == "Clip" ? ClipWithConstantBounds(node) : ActivationOf(node.type(), node.args);
  if (!activation) return NoMatch();
  if (!node.input(0).IsPrivateTo(node)) return Declined("the product is kept or shared");
  graph.Replace(node, {product->type(), product->inputs, Tail::WithActivation(product->args, *activation), product});
  return Applied();
}

}  // namespace

void RegisterProducts(Registry& registry) {
  registry.Add({"matmul-to-fc", Stage::kSimplify, {"BatchMatMul"}, MatMulToFC});
  registry.Add({"pack-fc", Stage::kFuse, {"FC", "FCTransposed"}, PackFC});
  registry.Add({"fuse-residual", Stage::kFuse, {"Add", "Sum"}, FuseResidual});
  registry.Add({"fuse-activation", Stage::kFuse, {}, FuseActivation});
}

}  // namespace caffe2_lite
