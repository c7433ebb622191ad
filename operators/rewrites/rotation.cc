// RoPE as transformers spells it: x * cos + concat(-x[..., half:], x[..., :half]) * sin.
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/rewrites/match.h"
#include "operators/rewrites/view_chain.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

enum SliceInput : uint8_t { kData, kStarts, kEnds, kAxes, kSteps };

std::optional<int64_t> OnlyInt(const Value* value) {
  const Tensor* const list = value != nullptr ? value->tensor() : nullptr;
  if (list == nullptr || list->dtype() != DType::kInt64 || list->size() != 1) return {};
  return *list->data<int64_t>();
}

// TorchScript makes a list of the one number for each Slice.
bool AreOneInt(const Value& a, const Value& b) {
  const Node* const list_a = a.ProducedBy("ExpandDims");
  const Node* const list_b = b.ProducedBy("ExpandDims");
  if (list_a != nullptr && list_b != nullptr)
    return a.rank == 1 && b.rank == 1 && list_a->inputs[0] == list_b->inputs[0];
  return &a == &b || (OnlyInt(&a) && OnlyInt(&a) == OnlyInt(&b));
}

// A Slice of the last axis, with a step of 1, that only `reader` observes.
const Node* LastAxisSlice(const Value& value, const Node& reader) {
  const Node* const slice = PrivateProducer(value, "Slice", reader);
  const std::optional<int64_t> axis = slice != nullptr ? OnlyInt(slice->inputs[kAxes]) : std::nullopt;
  if (!axis || !slice->input(kData).IsLastAxis(*axis)) return nullptr;
  return slice->inputs[kSteps] == nullptr || OnlyInt(slice->inputs[kSteps]) == 1 ? slice : nullptr;
}

// The Slice of the lower half, if `value` is concat(-upper, lower).
const Node* LowerOfSwapped(const Value& value, const Node& reader) {
  const Node* const concat = PrivateProducer(value, "Concat", reader);
  if (concat == nullptr || concat->inputs.size() != 2 || !value.IsLastAxis(ArgsOf<ConcatArgs>(*concat).axis))
    return nullptr;
  const Node* const negation = PrivateProducer(concat->input(0), "Negative", *concat);
  const Node* const upper = negation != nullptr ? LastAxisSlice(negation->input(0), *negation) : nullptr;
  const Node* const lower = LastAxisSlice(concat->input(1), *concat);
  if (upper == nullptr || lower == nullptr || upper->inputs[kData] != lower->inputs[kData]) return nullptr;
  const bool are_whole =
      OnlyInt(lower->inputs[kStarts]) == 0 && OnlyInt(upper->inputs[kEnds]) == std::numeric_limits<int64_t>::max();
  return are_whole && AreOneInt(lower->input(kEnds), upper->input(kStarts)) ? lower : nullptr;
}

RewriteResult FuseRotation(Graph& graph, Node& add) {
  for (const int side : {0, 1}) {
    const Node* const by_cos = PrivateProducer(add.input(side), "Mul", add);
    const Node* const by_sin = PrivateProducer(add.input(1 - side), "Mul", add);
    if (by_cos == nullptr || by_sin == nullptr) return NoMatch();
    for (const int swapped : {0, 1}) {
      const Node* const lower = LowerOfSwapped(by_sin->input(swapped), *by_sin);
      Value* const x = lower != nullptr ? lower->inputs[kData] : nullptr;
      if (x == nullptr || (by_cos->inputs[0] != x && by_cos->inputs[1] != x)) continue;
      if (x->dtype != DType::kFloat32) return Declined("it is not float32");
      Value* const cos = by_cos->inputs[by_cos->inputs[0] == x ? 1 : 0];
      graph.Replace(add, {"RotateHalves", {x, cos, by_sin->inputs[1 - swapped], lower->inputs[kEnds]}});
      return Applied();
    }
  }
  return NoMatch();
}

// Heads that are transposed and then rotated must be copied. The other way round, attention reads through the
// Transpose, and each token stays in one row.
RewriteResult RotateBeforeTransposing(Graph& graph, Node& product) {
  std::array<Node*, 2> rotations = {};
  for (const int side : {0, 1}) {
    const Value& rotated = ViewChain(product.input(side), /*scalings=*/true).root();
    rotations[side] = rotated.ProducedBy("RotateHalves");
    if (rotations[side] == nullptr || rotations[side]->input(0).ProducedBy("Transpose") == nullptr) return NoMatch();
    const Node& rotation = *rotations[side];
    const Shape perm = PermOf(*rotation.input(0).producer);
    const auto rank = static_cast<int>(perm.size());
    if (rank == 0 || perm.back() != rank - 1) return Declined("the last axis moves");
    if (rotation.input(1).rank != rank || rotation.input(2).rank != rank)
      return Declined("the angles have another rank");
    if (!HasOneReaderOfElements(rotated)) return Declined("a rotated operand is kept or shared");
  }
  if (rotations[0] == rotations[1]) return NoMatch();
  for (Node* rotation : rotations) {
    const Node& transpose = *rotation->input(0).producer;
    const Shape perm = PermOf(transpose);
    NodeSpec spec = {rotation->type(), rotation->inputs};
    spec.inputs[0] = transpose.inputs[0];
    for (const int i : {1, 2})
      spec.inputs[i] = &InsertTranspose(graph, *rotation, rotation->input(i), InversePermutation(perm));
    ReplaceWithTransposed(graph, *rotation, std::move(spec), perm);
  }
  return Applied();
}

}  // namespace

void RegisterRotation(Registry& registry) {
  // Before the Transpose of the heads sinks past the Slices.
  registry.Add({"fuse-rotation", Stage::kSimplify, {"Add"}, FuseRotation, Target::kHost});
  registry.Add({"rotate-before-transposing", Stage::kLayout, {"BatchMatMul"}, RotateBeforeTransposing, Target::kHost});
}

}  // namespace caffe2_lite
