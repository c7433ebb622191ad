// Softmax(Q * K * scale + mask) * V becomes one operator, which reads and writes through the transposes around it.
#include <numeric>

#include "caffe2_lite/operator/registry.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

struct Scores {
  const Node* product;
  float scale = 1;
  Value* mask = nullptr;
};

std::optional<Scores> AsScaledProduct(const Value& value, const Node& reader) {
  if (value.producer == nullptr || !value.IsPrivateTo(reader)) return {};
  if (value.ProducedBy("BatchMatMul") != nullptr) return {{value.producer}};
  const std::optional<WithScalar> scaled = AsScaling(*value.producer);
  const Node* product = scaled ? PrivateProducer(*scaled->operand, "BatchMatMul", *value.producer) : nullptr;
  return product != nullptr ? std::optional(Scores{product, scaled->scalar}) : std::nullopt;
}

std::optional<Scores> AsScores(const Node& softmax) {
  const Node* add = PrivateProducer(softmax.input(0), "Add", softmax);
  if (add == nullptr) return AsScaledProduct(softmax.input(0), softmax);
  for (const int side : {0, 1}) {
    if (const auto scores = AsScaledProduct(add->input(side), *add)) {
      return {{scores->product, scores->scale, add->inputs[1 - side]}};
    }
  }
  return {};
}

// Makes an operand of a BatchMatMul input `index` of the fused operator.
void SetOperand(NodeSpec& fused, int index, Value& value, bool swapped) {
  Shape perm(*value.rank);
  std::iota(perm.begin(), perm.end(), 0);
  fused.inputs[index] = &value;
  if (const Node* transpose = value.ProducedBy("Transpose")) {
    // The rows of Q must stay contiguous.
    if (const Shape own = PermOf(*transpose); own.size() == perm.size() && (index > 0 || own.back() == perm.back())) {
      perm = own;
      fused.inputs[index] = transpose->inputs[0];
    }
  }
  if (swapped) std::swap(perm.end()[-2], perm.back());
  fused.args.Set(StrCat("qkv"[index], "_perm"), perm);
}

RewriteResult FuseAttention(Graph& graph, Node& output) {
  const Node* softmax = output.input(0).ProducedBy("Softmax");
  if (softmax == nullptr) return NoMatch();
  const std::optional<Scores> scores = AsScores(*softmax);
  if (!scores || !output.input(0).IsPrivateTo(output) || output.inputs[0] == output.inputs[1]) {
    return Declined("the scores are kept, shared or computed in another way");
  }
  const Node& product = *scores->product;
  Value& q = product.input(0);
  Value& k = product.input(1);
  Value& v = output.input(1);
  if (!IsLastAxis(softmax->args.Int("axis", -1), softmax->input(0)))
    return Declined("the softmax is along another axis");
  if (product.args.Bool("trans_a", false) || output.args.Bool("trans_a", false))
    return Declined("a left operand is transposed");
  if (q.rank < 2 || k.rank < 2 || v.rank < 2) return Declined("an operand may be a vector");
  if (!ComputesInFloat32(output.output().dtype)) return Declined("the operands may not be float32");

  NodeSpec fused = {"FusedAttention", {nullptr, nullptr, nullptr, scores->mask}, {{"scale", scores->scale}}, softmax};
  SetOperand(fused, 0, q, false);
  SetOperand(fused, 1, k, product.args.Bool("trans_b", false));
  SetOperand(fused, 2, v, output.args.Bool("trans_b", false));
  graph.Replace(output, std::move(fused));
  return Applied();
}

RewriteResult TransposeIntoAttention(Graph& graph, Node& transpose) {
  const Node* attention = PrivateProducer(transpose.input(0), "FusedAttention", transpose);
  if (attention == nullptr || attention->args.Has("y_perm")) return NoMatch();
  const Shape perm = PermOf(transpose);
  if (perm.empty() || perm.back() != std::ssize(perm) - 1) return Declined("the last axis moves");
  NodeSpec fused = {attention->type(), attention->inputs, attention->args, attention};
  fused.args.Set("y_perm", perm);
  graph.Replace(transpose, std::move(fused));
  return Applied();
}

}  // namespace

void RegisterAttention(Registry& registry) {
  registry.Add({"fuse-attention", Stage::kFuse, {"BatchMatMul"}, FuseAttention});
  registry.Add({"transpose-into-attention", Stage::kFuse, {"Transpose"}, TransposeIntoAttention});
}

}  // namespace caffe2_lite
