// Wraps convolutions, and the layers that follow them, in transposes to and from channels last. Sinking and merging
// then remove all but the outermost.
#include "caffe2_lite/operator/registry.h"
#include "operators/nn/pool.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

void WrapInTransposes(Graph& graph, Node& node, int rank) {
  const std::string type = "ChannelsLast" + node.type();
  NodeSpec spec = {type, node.inputs, node.args};
  spec.inputs[0] = &InsertTranspose(graph, node, node.input(0), InversePermutation(ToChannelsFirst(rank)));
  ReplaceWithTransposed(graph, node, std::move(spec), ToChannelsFirst(rank));
}

RewriteResult ConvToChannelsLast(Graph& graph, Node& conv) {
  const Tensor* w = conv.input(1).tensor();
  if (w == nullptr) return Declined("the weights are not constant");
  if (!ComputesInFloat32(w->dtype())) return Declined("there is no packed kernel for the element type");
  if (w->rank() < 3 || conv.input(0).rank.value_or(w->rank()) != w->rank()) return NoMatch();
  WrapInTransposes(graph, conv, w->rank());
  return Applied();
}

// These gain too little to pay for a transpose, so they only keep the layout that their input already has.
RewriteResult FollowChannelsLast(Graph& graph, Node& node) {
  const Node* transpose = node.input(0).ProducedBy("Transpose");
  const Shape perm = transpose != nullptr ? PermOf(*transpose) : Shape{};
  const int rank = static_cast<int>(perm.size());
  if (rank < 3 || perm != ToChannelsFirst(rank)) return NoMatch();
  if (!ComputesInFloat32(node.input(0).dtype)) return Declined("the input may not be float32");
  if (node.outputs.size() > 1 && node.outputs[1] != nullptr) return Declined("the indices are wanted");
  WrapInTransposes(graph, node, rank);
  return Applied();
}

}  // namespace

void RegisterChannelsLast(Registry& registry) {
  registry.Add({"conv-to-channels-last", Stage::kLayout, {"Conv"}, ConvToChannelsLast});
  std::vector<std::string_view> followers = {"SpatialBN"};
  for (const PoolType& pool : kPoolTypes) followers.push_back(pool.name);
  registry.Add({"follow-channels-last", Stage::kLayout, std::move(followers), FollowChannelsLast});
}

}  // namespace caffe2_lite
