// Removes transposes, merges them with each other, and puts them into products.
#include <algorithm>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/nn/matmul.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

RewriteResult RemoveTranspose(Graph& graph, Node& transpose) {
  const Shape perm = PermOf(transpose);
  if (perm.empty() || !std::ranges::is_sorted(perm)) return NoMatch();
  if (transpose.input(0).rank.value_or(perm.size()) != std::ssize(perm)) return Declined("perm does not fit the input");
  graph.Replace(transpose.output(), transpose.input(0));
  return Applied();
}

RewriteResult MergeTransposes(Graph& graph, Node& second) {
  const Node* first = second.input(0).ProducedBy("Transpose");
  if (first == nullptr) return NoMatch();
  const Shape inner = PermOf(*first);
  const Shape outer = PermOf(second);
  if (inner.empty() || inner.size() != outer.size()) return Declined("the ranks are unknown or differ");
  graph.Replace(second, {"Transpose", {first->inputs[0]}, {{"perm", Permute(inner, outer)}}});
  return Applied();
}

// The operand of a Transpose that swaps just the last two axes. Otherwise null.
Value* BeforeSwap(const Value& value) {
  const Node* transpose = value.ProducedBy("Transpose");
  Shape perm = transpose != nullptr ? PermOf(*transpose) : Shape{};
  if (perm.size() < 2) return nullptr;
  std::swap(perm.end()[-2], perm.back());
  return std::ranges::is_sorted(perm) ? transpose->inputs[0] : nullptr;
}

RewriteResult TransposeIntoGemm(Graph& graph, Node& product) {
  const auto* const fc = FindArgs<FcArgs>(product);
  for (int side = fc != nullptr ? 1 : 0; side < 2; ++side) {
    NodeSpec spec = {product.type(), product.inputs, product.args};
    spec.inputs[side] = BeforeSwap(product.input(side));
    if (spec.inputs[side] == nullptr) continue;
    if (fc != nullptr) {
      spec.type = fc->transposed ? "FC" : "FCTransposed";
    } else {
      const auto& flags = ArgsOf<MatMulArgs>(product);
      spec.args.Set(side == 0 ? "trans_a" : "trans_b", int64_t{!(side == 0 ? flags.trans_a : flags.trans_b)});
    }
    graph.Replace(product, std::move(spec));
    return Applied();
  }
  return NoMatch();
}

}  // namespace

void RegisterTransposes(Registry& registry) {
  for (const Stage stage : {Stage::kSimplify, Stage::kLayout}) {
    registry.Add({"remove-transpose", stage, {"Transpose"}, RemoveTranspose});
    registry.Add({"merge-transposes", stage, {"Transpose"}, MergeTransposes});
  }
  registry.Add({"transpose-into-gemm", Stage::kFuse, {"BatchMatMul", "FC", "FCTransposed"}, TransposeIntoGemm});
}

}  // namespace caffe2_lite
