// A classifier keeps one token of its last layer, and a decoder the last. Whatever treats each token on its own before
// that, such as the layer's feed-forward block, need only see the tokens that are kept.
#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

#include "caffe2_lite/operator/registry.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

// A feed-forward block with its normalisation, gate and residual has fewer. It bounds the search.
constexpr size_t kMaxBlockNodes = 16;

bool IsVariable(const Value* input) { return input != nullptr && !input->constant; }

// Whether it picks constant positions, and leaves the last axis whole.
bool SelectsRows(const Node& node) {
  const std::optional<int64_t> axis = node.schema->picked_axis(node);
  if (!axis || std::ranges::any_of(node.inputs | std::views::drop(1), IsVariable)) return false;
  const int rank = node.input(0).rank.value_or(0);
  return *axis >= -rank && *axis < rank - 1 && *axis != -1;
}

// If each row of the output, along the last axis, follows from the same row of the inputs that are not constant: the
// arguments with which it does so for fewer rows.
std::optional<Args> RowArgs(const Node& node) {
  if (!HasOneOutput(node) || node.schema->is_random()) return {};
  if (!node.schema->is_elementwise()) {
    return std::ranges::any_of(node.inputs | std::views::drop(1), IsVariable) ? std::nullopt
                                                                              : node.schema->row_args(node);
  }
  const auto fits = [](const Value* input) {
    return input == nullptr || IsVariable(input) || input->rank.value_or(2) <= 1;
  };
  return std::ranges::all_of(node.inputs, fits) ? std::optional(node.args) : std::nullopt;
}

// Nodes that work by rows, which only `select` observes, and which all start from one value. So every value among them
// has that one's rows, and none is stretched to another's.
struct Block {
  Value* start;
  std::vector<const Node*> nodes;  // From the last to the first.
};

// The block whose result `next` starts from.
std::optional<Block> SmallestBlockBefore(const Block& next) {
  std::vector<const Node*> nodes;
  const auto is_inside = [&](const Use& use) {
    return std::ranges::count(next.nodes, use.node) > 0 || std::ranges::count(nodes, use.node) > 0;
  };
  const auto can_join = [&](const Value* value) {
    return value->producer != nullptr && !value->fetched && std::ranges::all_of(value->uses, is_inside) &&
           RowArgs(*value->producer);
  };
  for (std::vector<Value*> starts = {next.start}; nodes.size() < kMaxBlockNodes;) {
    const auto joining = std::ranges::find_if(starts, can_join);
    if (joining == starts.end()) break;
    nodes.push_back((*joining)->producer);
    starts.erase(joining);
    for (Value* input : nodes.back()->inputs) {
      if (IsVariable(input) && std::ranges::count(starts, input) == 0) starts.push_back(input);
    }
    if (starts.size() == 1) return Block{starts[0], nodes};
  }
  return {};
}

Block LargestBlockBefore(const Node& select) {
  Block whole = {select.inputs[0], {}};
  std::optional<Block> part = Block{whole.start, {&select}};
  while ((part = SmallestBlockBefore(*part)) && part->start->rank == select.input(0).rank) {
    whole.start = part->start;
    whole.nodes.insert(whole.nodes.end(), part->nodes.begin(), part->nodes.end());
  }
  return whole;
}

// transformers slices `[:, 0:]` before its output layer. That would pass for the selection, and hold up the real one.
RewriteResult DropWholeSlice(Graph& graph, Node& slice) {
  const auto holds = [](const Value* input, int64_t number) {
    const Tensor* const list = input->tensor();
    return list != nullptr && list->dtype() == DType::kInt64 && list->shape() == Shape{1} &&
           *list->data<int64_t>() == number;
  };
  if (!SelectsRows(slice) || !holds(slice.inputs[1], 0) ||
      !holds(slice.inputs[2], std::numeric_limits<int64_t>::max()) ||
      (slice.inputs[4] != nullptr && !holds(slice.inputs[4], 1))) {
    return NoMatch();
  }
  graph.Replace(slice.output(), slice.input(0));
  return Applied();
}

RewriteResult SelectEarly(Graph& graph, Node& select) {
  if (!SelectsRows(select)) return NoMatch();
  const Block block = LargestBlockBefore(select);
  if (block.nodes.empty()) return NoMatch();
  // Or each selection of a chain would pass all that those before it have passed, which takes quadratic time.
  const Node* before = block.start->producer;
  if (before != nullptr && SelectsRows(*before)) {
    return Declined("the rows have been selected already");
  }
  NodeSpec early = {select.type(), select.inputs, select.args};
  early.inputs[0] = block.start;
  std::map<const Value*, Value*> selected = {{block.start, &graph.Insert(select, std::move(early))}};
  for (const Node* node : std::views::reverse(block.nodes)) {
    NodeSpec spec = {node->type(), node->inputs, *RowArgs(*node), node};
    for (Value*& input : spec.inputs) input = IsVariable(input) ? selected.at(input) : input;
    selected[node->outputs[0]] = &graph.Insert(select, std::move(spec));
  }
  graph.Replace(select.output(), *selected.at(select.inputs[0]));
  return Applied();
}

}  // namespace

void RegisterSelectEarly(Registry& registry) {
  registry.Add({"drop-whole-slice", Stage::kLayout, {"Slice"}, DropWholeSlice});
  registry.Add({"select-early", Stage::kLayout, {}, SelectEarly});
}

}  // namespace caffe2_lite
