// Prepares a Graph for a Plan that leaves out padding. See caffe2_lite/execution/skip_rows.h.
#include <algorithm>
#include <iterator>
#include <ranges>
#include <unordered_set>
#include <vector>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/row_kernel.h"
#include "operators/cpu/tuned/attention.h"
#include "operators/math/args.h"
#include "operators/nn/attention.h"
#include "operators/rewrites/view_chain.h"

namespace caffe2_lite {
namespace {

// More than any model has between its mask and its pooling, and between its last attention and that. They keep a pass
// linear.
constexpr int kMaxMaskSteps = 8;
constexpr int kMaxNodesAfterAttention = 256;

bool IsAttention(const Node& node) {
  return !node.erased && (FindArgs<FusedAttentionArgs>(node) != nullptr || FindArgs<AttentionArgs>(node) != nullptr);
}

// Exporters compute the mask just before the first attention, which is too late for the projections before it.
RewriteResult ComputeMaskFirst(Graph& graph, Node& attention) {
  const Value* const mask = attention.inputs[AttentionKernel::kMask];
  if (mask == nullptr || mask->producer == nullptr) return NoMatch();
  std::unordered_set<const Node*> wanted = {mask->producer};
  std::vector<const Node*> moved;  // From the last to the first.
  bool passes_layer = false;
  for (auto node = std::make_reverse_iterator(attention.position); node != graph.nodes().rend(); ++node) {
    if (node->erased) continue;
    if (IsAttention(*node) || node->schema->is_dynamic() || node->schema->is_random()) return NoMatch();
    if (!wanted.contains(&*node)) {
      passes_layer |= !moved.empty() && node->schema->has_epilogue(*node);
      continue;
    }
    if (!node->captures.empty()) return Declined("the mask follows from a subnet");
    moved.push_back(&*node);
    for (const Value* input : node->inputs) {
      if (input != nullptr) wanted.insert(input->producer);
    }
  }
  if (!passes_layer) return NoMatch();
  const Node& first = graph.nodes().front();
  for (const Node* node : std::views::reverse(moved)) {
    const size_t outputs = node->outputs.size();
    const Node& early = *graph.Insert(first, {node->type(), node->inputs, node->args, node, outputs}).producer;
    for (size_t i = 0; i < outputs; ++i) {
      if (node->outputs[i] != nullptr) graph.Replace(*node->outputs[i], *early.outputs[i]);
    }
  }
  return Applied();
}

bool FollowsAttention(Graph& graph, const Node& node) {
  auto earlier = std::make_reverse_iterator(node.position);
  for (int steps = 0; steps < kMaxNodesAfterAttention && earlier != graph.nodes().rend(); ++steps, ++earlier) {
    if (IsAttention(*earlier)) return true;
  }
  return false;
}

// Follows a value back through conversions, and through the nodes that `also` accepts.
Value& SourceOf(Value& value, bool (*also)(const Node&)) {
  Value* source = &value;
  for (int steps = 0; steps < kMaxMaskSteps && source->producer != nullptr; ++steps) {
    const Node& node = *source->producer;
    if (!(node.schema->casts() && node.schema->keeps_zeros_of(0)) && !also(node)) break;
    source = node.inputs[0];
  }
  return *source;
}

// Masked pooling: a product that is zero where a fed mask is, and that is only reduced.
RewriteResult FilterPooledRows(Graph& graph, Node& product) {
  const auto reduces = [](const Use& use) { return FindArgs<ReduceArgs>(*use.node) != nullptr; };
  if (!product.schema->is_elementwise() || product.inputs.size() != 2 || product.output().fetched ||
      !product.schema->keeps_zeros_of(0) || !product.schema->keeps_zeros_of(1) ||
      !std::ranges::all_of(product.output().uses, reduces)) {
    return NoMatch();
  }
  for (const int side : {0, 1}) {
    Value& x = product.input(side);
    Value& weights = SourceOf(product.input(1 - side), [](const Node& node) { return node.type() == "Expand"; });
    Value& flags = SourceOf(weights, IsReshape);
    if (!flags.fed || x.producer == nullptr || x.ProducedBy("FilterRows") != nullptr) continue;
    if (!FollowsAttention(graph, product)) return NoMatch();
    graph.SetInput(product, side, graph.Insert(product, {"FilterRows", {&x, &flags, &weights}}));
    return Applied();
  }
  return NoMatch();
}

}  // namespace

void RegisterPadding(Registry& registry) {
  registry.Add({"compute-mask-first",
                Stage::kFuse,
                {"FusedAttention", "ReshapedAttention", "Attention", "StepsFirstAttention"},
                ComputeMaskFirst,
                Target::kHost});
  registry.Add({"filter-pooled-rows", Stage::kFuse, {}, FilterPooledRows, Target::kHost});
}

}  // namespace caffe2_lite
