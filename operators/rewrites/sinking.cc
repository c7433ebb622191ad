// Carries transposes towards the outputs, where they meet their inverses.
#include <algorithm>
#include <utility>

#include "caffe2_lite/operator/registry.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

// The axes as they are before the transpose. No axes stand for all, in order. Empty if one is out of range.
Shape AxesBefore(const Shape& axes, const Shape& perm) {
  const int64_t rank = std::ssize(perm);
  Shape before;
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank) return {};
    before.push_back(perm[(axis + rank) % rank]);
  }
  return axes.empty() ? perm : before;
}

// Makes `spec` work along the axes as they are before `perm`. Returns whether they are in range.
bool Redirect(Graph& graph, const NamedAxes& named, const Shape& perm, NodeSpec& spec) {
  const Shape* const list = std::get_if<Shape>(&named.axes);
  const Shape axes = AxesBefore(list != nullptr ? *list : Shape{std::get<int64_t>(named.axes)}, perm);
  if (axes.empty()) return false;
  if (const int* input = std::get_if<int>(&named.place)) {
    spec.inputs[*input] = &AddInts(graph, axes);
  } else {
    spec.args.Set(std::string(std::get<std::string_view>(named.place)), list != nullptr ? ArgValue(axes) : axes[0]);
  }
  return true;
}

// The Transpose by `perm` that produces `value`, or null.
const Node* TransposeBy(const Value& value, const Shape& perm) {
  const Node* transpose = value.ProducedBy("Transpose");
  return transpose != nullptr && PermOf(*transpose) == perm ? transpose : nullptr;
}

// Whether it has this rank, and a Transpose from `perm` would move only axes of size 1, and so no element. A mask
// [N,1,T] and a gate [N,C,1] are such.
bool KeepsItsOrder(const Value& value, const Shape& perm) {
  if (value.rank != std::ssize(perm)) return false;
  Shape moved;
  for (int axis = 0; axis < std::ssize(perm); ++axis) {
    if (value.dim(axis).size() != 1) moved.push_back(perm[axis]);
  }
  return std::ranges::is_sorted(moved);
}

// Undoes `perm` on such a value. A Transpose would do it too, but would be sunk in turn, without end.
Value& MoveUnitAxes(Graph& graph, const Node& reader, Value& value, const Shape& perm) {
  Shape from;
  Shape to;
  for (int axis = 0; axis < std::ssize(perm); ++axis) {
    if (value.dim(axis).size() != 1) continue;
    from.push_back(axis);
    to.push_back(perm[axis]);
  }
  if (from.empty()) return value;
  Value& squeezed = graph.Insert(reader, {"Squeeze", {&value, &AddInts(graph, from)}});
  Value& moved = graph.Insert(reader, {"ExpandDims", {&squeezed, &AddInts(graph, to)}});
  squeezed.name = moved.name = value.name;
  return moved;
}

// Whether it is free, or at least wise, to give an operand the layout from before `perm`.
bool CanUntranspose(const Value& value, const Shape& perm, bool broadcasts) {
  const int rank = static_cast<int>(perm.size());
  if (TransposeBy(value, perm) != nullptr || (broadcasts && value.rank == 0) || KeepsItsOrder(value, perm)) return true;
  if (value.tensor() != nullptr) return broadcasts ? value.rank <= rank : value.rank == rank;
  // Joining a convolution's layout costs a transpose, but usually saves two. At rank 3 that transpose would be sunk in
  // turn, without end, because it is its own inverse.
  return rank > 3 && perm == ToChannelsFirst(rank) && value.rank == rank && value.ProducedBy("Transpose") == nullptr;
}

Value& Untranspose(Graph& graph, const Node& reader, Value& value, const Shape& perm) {
  if (const Node* transpose = TransposeBy(value, perm)) return transpose->input(0);
  const Tensor* constant = value.tensor();
  if (value.rank == 0 || (constant != nullptr && constant->size() == 1)) return value;
  if (constant == nullptr && KeepsItsOrder(value, perm)) return MoveUnitAxes(graph, reader, value, perm);
  if (constant == nullptr) return InsertTranspose(graph, reader, value, InversePermutation(perm));
  Shape shape = constant->shape();
  shape.insert(shape.begin(), perm.size() - shape.size(), 1);
  return InsertTranspose(graph, reader, graph.AddConstant(constant->Reshaped(shape), value.name),
                         InversePermutation(perm));
}

// Op(Transpose(a), Transpose(b)) becomes Transpose(Op(a, b)), for Concat and the element-wise operators.
RewriteResult SinkTranspose(Graph& graph, Node& node) {
  const std::optional<NamedAxes> along = node.schema->is_variadic() ? node.schema->named_axes(node) : std::nullopt;
  if (!along && !node.schema->is_elementwise()) return NoMatch();
  const auto transposed = std::ranges::find_if(
      node.inputs, [](const Value* input) { return input != nullptr && input->ProducedBy("Transpose"); });
  if (transposed == node.inputs.end()) return NoMatch();
  const Node& transpose = *(*transposed)->producer;
  const Shape perm = PermOf(transpose);
  const auto follows = [&](const Value* input) { return input == nullptr || CanUntranspose(*input, perm, !along); };
  if (perm.empty() || !std::ranges::all_of(node.inputs, follows)) return Declined("an operand has another layout");

  NodeSpec sunk = {node.type(), node.inputs, node.args};
  if (along && !Redirect(graph, *along, perm, sunk)) return NoMatch();
  for (Value*& input : sunk.inputs) {
    if (input != nullptr) input = &Untranspose(graph, node, *input, perm);
  }
  ReplaceWithTransposed(graph, node, std::move(sunk), perm, &transpose);
  return Applied();
}

// Op(Transpose(x), axes) becomes a Transpose of each result of Op(x, other axes). Several are worth it only where x has
// its channels last, and so they are likely to cancel.
RewriteResult SinkPastAxes(Graph& graph, Node& node) {
  const bool has_one_operand = !node.inputs.empty() && node.inputs[0] != nullptr && !node.schema->is_variadic();
  const Node* transpose = has_one_operand ? node.input(0).ProducedBy("Transpose") : nullptr;
  const std::optional<NamedAxes> along = transpose != nullptr ? node.schema->named_axes(node) : std::nullopt;
  if (!along) return NoMatch();
  const Shape perm = PermOf(*transpose);
  const bool is_from_channels_last = perm.size() >= 3 && perm == ToChannelsFirst(static_cast<int>(perm.size()));
  if (node.outputs.size() > 1 && !is_from_channels_last) return NoMatch();
  NodeSpec sunk = {node.type(), node.inputs, node.args, nullptr, node.outputs.size()};
  sunk.inputs[0] = transpose->inputs[0];
  if (!Redirect(graph, *along, perm, sunk)) return Declined("the axes are not known");
  ReplaceWithTransposed(graph, node, std::move(sunk), perm, transpose);
  return Applied();
}

}  // namespace

void RegisterSinking(Registry& registry) {
  registry.Add({"sink-transpose", Stage::kLayout, {}, SinkTranspose});
  registry.Add({"sink-transpose-past-axes", Stage::kLayout, {}, SinkPastAxes});
}

}  // namespace caffe2_lite
