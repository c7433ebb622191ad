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
    const Shape axis = AxesBefore({node.args.Int("axis")}, perm);
    if (axis.empty()) return NoMatch();
    sunk.args.Set("axis", axis[0]);
  }
  for (Value*& input : sunk.inputs) {
    if (input != nullptr) input = &Untranspose(graph, node, *input, perm);
  }
  ReplaceWithTransposed(graph, node, std::move(sunk), perm, &transpose);
  return Applied();
}

// The input that lists the axes which an operator works along. Resize has them in an argument.
struct AxesInput {
  std::string_view type;
  int input;
};
constexpr AxesInput kAxesInputs[] = {{"Pad", 3}, {"ReduceMax", 1}, {"ReduceMean", 1}, {"ReduceSum", 1}, {"Slice", 3}};

// Op(Transpose(x), axes) becomes Transpose(Op(x, other axes)), for operators that keep the rank.
RewriteResult SinkPastAxes(Graph& graph, Node& node) {
  const Node* transpose = node.input(0).ProducedBy("Transpose");
  if (transpose == nullptr || !node.args.Bool("keepdims", true)) return NoMatch();
  const Shape perm = PermOf(*transpose);
  NodeSpec sunk = {node.type(), node.inputs, node.args};
  sunk.inputs[0] = transpose->inputs[0];

  const AxesInput* where = std::ranges::find(kAxesInputs, node.type(), &AxesInput::type);
  const Value* listed = where != std::end(kAxesInputs) ? node.inputs[where->input] : nullptr;
  const bool is_known = listed != nullptr ? listed->tensor() != nullptr && listed->dtype == DType::kInt64 &&
                                                listed->rank == 1 && listed->tensor()->size() > 0
                                          : node.type() == "Pad" || node.type() == "Resize";
  const Shape axes =
      !is_known ? Shape{} : AxesBefore(listed ? ToInt64s(*listed->tensor()) : node.args.Ints("axes"), perm);
  if (axes.empty()) return Declined("the axes are not known");
  if (where != std::end(kAxesInputs)) {
    sunk.inputs[where->input] = &AddInts(graph, axes);
  } else {
    sunk.args.Set("axes", axes);
  }
  ReplaceWithTransposed(graph, node, std::move(sunk), perm, transpose);
  return Applied();
}

// Split(Transpose(x)) becomes a Transpose of each part of Split(x), where x has its channels last.
RewriteResult SinkPastSplit(Graph& graph, Node& split) {
  const Node* transpose = split.input(0).ProducedBy("Transpose");
  const Shape perm = transpose != nullptr ? PermOf(*transpose) : Shape{};
  if (perm.size() < 3 || perm != ToChannelsFirst(static_cast<int>(perm.size()))) return NoMatch();
  const Shape axis = AxesBefore({split.args.Int("axis", 0)}, perm);
  if (axis.empty()) return NoMatch();

  NodeSpec spec = {"Split", {transpose->inputs[0], split.inputs[1]}, split.args};
  spec.args.Set("axis", axis[0]);
  Node& sunk = *graph.Insert(split, std::move(spec)).producer;
  while (sunk.outputs.size() < split.outputs.size()) sunk.outputs.emplace_back(&graph.AddValue({}))->producer = &sunk;
  std::vector<std::pair<Value*, Value*>> moved;
  for (size_t i = 0; i < split.outputs.size(); ++i) {
    if (split.outputs[i] == nullptr) continue;
    Value& part = *sunk.outputs[i];
    part.name = split.outputs[i]->name;
    part.rank = perm.size();
    part.dtype = transpose->input(0).dtype;
    Value& transposed = graph.Insert(split, {"Transpose", {&part}, {{"perm", perm}}, transpose});
    transposed.dtype = part.dtype;
    moved.emplace_back(split.outputs[i], &transposed);
  }
  for (const auto& [old, transposed] : moved) graph.Replace(*old, *transposed);
  return Applied();
}

}  // namespace

void RegisterSinking(Registry& registry) {
  std::vector<std::string_view> with_axes = {"Resize"};
  for (const AxesInput& row : kAxesInputs) with_axes.push_back(row.type);
  registry.Add({"sink-transpose", Stage::kLayout, {}, SinkTranspose});
  registry.Add({"sink-transpose-past-axes", Stage::kLayout, std::move(with_axes), SinkPastAxes});
  registry.Add({"sink-transpose-past-split", Stage::kLayout, {"Split"}, SinkPastSplit});
}

}  // namespace caffe2_lite
