// PyTorch's gather and scatter want an index for every element, so a model that means whole rows, as a graph network
// does, first repeats each index along its row. These rewrites leave the indices narrow, and move the rows at once.
#include <algorithm>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {
namespace {

// The Expand or the Tile on the host that makes a node's indices, or null.
const Node* RepeaterOfIndices(const Node& node) {
  const Node* const expand = node.input(1).ProducedBy("Expand");
  const Node* const repeater = expand != nullptr ? expand : node.input(1).ProducedBy("Tile");
  return repeater != nullptr && repeater->device == nullptr ? repeater : nullptr;
}

Args WithRepeater(Args args, const Node& repeater) {
  args.Set("is_tile", int64_t{repeater.type() == "Tile"});
  return args;
}

RewriteResult GatherRows(Graph& graph, Node& gather) {
  const Node* const repeater = RepeaterOfIndices(gather);
  if (repeater == nullptr) return NoMatch();
  graph.Replace(gather, {"GatherRepeated",
                         {gather.inputs[0], repeater->inputs[0], repeater->inputs[1]},
                         WithRepeater(gather.args, *repeater)});
  return Applied();
}

RewriteResult ScatterRows(Graph& graph, Node& scatter) {
  const Node* const repeater = RepeaterOfIndices(scatter);
  if (repeater == nullptr) return NoMatch();
  graph.Replace(scatter, {"ScatterRepeated",
                          {scatter.inputs[0], repeater->inputs[0], scatter.inputs[2], repeater->inputs[1]},
                          WithRepeater(scatter.args, *repeater)});
  return Applied();
}

// The messages of a graph network are rows of its nodes' features, and so need not be stored for each edge. A Gather
// that is still wanted for its shape stays in the Graph, but does not run.
RewriteResult ScatterGathered(Graph& graph, Node& scatter) {
  constexpr int kUpdates = 2;
  constexpr int kSources = 4;
  const Value& updates = scatter.input(kUpdates);
  const Node* const gather = updates.ProducedBy("Gather");
  if (gather == nullptr || gather->device != nullptr || scatter.inputs[kSources] != nullptr) return NoMatch();
  const auto needs_no_elements = [&](const Use& use) {
    return (use.node == &scatter && use.input == kUpdates) || use.node->schema->reads_only_shapes();
  };
  if (updates.fetched || !std::ranges::all_of(updates.uses, needs_no_elements)) {
    return Declined("the gathered rows have another reader");
  }
  if (gather->input(0).constant) return Declined("the Gather reads a weight where it is stored");
  NodeSpec spec = {"ScatterRepeated", scatter.inputs, scatter.args};
  spec.inputs[kUpdates] = gather->inputs[0];
  spec.inputs[kSources] = gather->inputs[1];
  spec.args.Set("source_axis", ArgsOf<GatherArgs>(*gather).axis);
  graph.Replace(scatter, std::move(spec));
  return Applied();
}

}  // namespace

void RegisterIndexedRows(Registry& registry) {
  registry.Add({"gather-rows", Stage::kFuse, {"GatherElements"}, GatherRows, Target::kHost});
  registry.Add({"scatter-rows", Stage::kFuse, {"ScatterElements"}, ScatterRows, Target::kHost});
  registry.Add({"scatter-gathered", Stage::kFuse, {"ScatterRepeated"}, ScatterGathered, Target::kHost});
}

}  // namespace caffe2_lite
