// Merging, removing and sinking transposes. Sinking carries each one towards the outputs, where it meets its inverse.
#include <algorithm>
#include <utility>

#include "caffe2_lite/operator/registry.h"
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

// The Transpose by `perm` that produces `value`, or null.
const Node* TransposeBy(const Value& value, const Shape& perm) {
  const Node* transpose = value.ProducedBy("Transpose");
  return transpose != nullptr && PermOf(*transpose) == perm ? transpose : nullptr;
}

// Whether it is free, or at least wise, to give an operand the layout from before `perm`.
bool CanUntranspose(const Value& value, const Shape& perm, bool broadcasts) {
  const int rank = static_cast<int>(perm.size());
  if (TransposeBy(value, perm) != nullptr || (broadcasts && value.rank == 0)) return true;
  if (value.tensor() != nullptr) return broadcasts ? value.rank <= rank : value.rank == rank;
  // Joining a convolution's layout costs a transpose, but usually saves two. At rank 3 that transpose would be sunk in
  // turn, without end, because it is its own inverse.
  return rank > 3 && perm == ToChannelsFirst(rank) && value.rank == rank && value.ProducedBy("Transpose") == nullptr;
}

Value& Untranspose(Graph& graph, const Node& reader, Value& value, const Shape& perm) {
  if (const Node* transpose = TransposeBy(value, perm)) return transpose->input(0);
  const Tensor* constant = value.tensor();
  if (value.rank == 0 || (constant != nullptr && constant->size() == 1)) return value;
  if (constant == nullptr) return InsertTranspose(graph, reader, value, InversePermutation(perm));
  Shape shape = constant->shape();
  shape.insert(shape.begin(), perm.size() - shape.size(), 1);
  return InsertTranspose(graph, reader, graph.AddConstant(constant->Reshaped(shape), value.name),
                         InversePermutation(perm));
}

// Op(Transpose(a), Transpose(b)) becomes Transpose(Op(a, b)), for Concat and the element-wise operators.
RewriteResult SinkTranspose(Graph& graph, Node& node) {
  const bool is_concat = node.type() == "Concat";
  if (!is_concat && !node.schema->is_elementwise()) return NoMatch();
  const auto transposed = std::ranges::find_if(
      node.inputs, [](const Value* input) { return input != nullptr && input->ProducedBy("Transpose"); });
  if (transposed == node.inputs.end()) return NoMatch();
  const Node& transpose = *(*transposed)->producer;
  const Shape perm = PermOf(transpose);
  const auto follows = [&](const Value* input) { return input == nullptr || CanUntranspose(*input, perm, !is_concat); };
  if (perm.empty() || !std::ranges::all_of(node.inputs, follows)) return Declined("an operand has another layout");

  NodeSpec sunk = {node.type(), node.inputs, node.args};
  if (is_concat) {
    const int64_t axis = node.args.Int("axis");
    if (axis < -std::ssize(perm) || axis >= std::ssize(perm)) return NoMatch();
    sunk.args.Set("axis", perm[NormalizeAxis(axis, static_cast<int>(perm.size()))]);
  }
  for (Value*& input : sunk.inputs) {
    if (input != nullptr) input = &Untranspose(graph, node, *input, perm);
  }
  ReplaceWithTransposed(graph, node, std::move(sunk), perm, &transpose);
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
  const bool is_fc = product.type() != "BatchMatMul";
  for (int side = is_fc ? 1 : 0; side < 2; ++side) {
    NodeSpec spec = {product.type(), product.inputs, product.args};
    spec.inputs[side] = BeforeSwap(product.input(side));
    if (spec.inputs[side] == nullptr) continue;
    if (is_fc) {
      spec.type = product.type() == "FC" ? "FCTransposed" : "FC";
    } else {
      const char* const flag = side == 0 ? "trans_a" : "trans_b";
      spec.args.Set(flag, int64_t{!product.args.Bool(flag, false)});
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
  registry.Add({"sink-transpose", Stage::kLayout, {}, SinkTranspose});
  registry.Add({"transpose-into-gemm", Stage::kFuse, {"BatchMatMul", "FC", "FCTransposed"}, TransposeIntoGemm});
}

}  // namespace caffe2_lite
