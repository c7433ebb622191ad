// Wraps convolutions, and the layers that follow them, in transposes to and from channels last. Sinking and merging
// then remove all but the outermost.
#include "caffe2_lite/operator/registry.h"
#include "operators/nn/pool.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

RewriteResult ConvToChannelsLast(Graph& graph, Node& conv) {
  const Tensor* w = conv.input(1).tensor();
  if (w == nullptr) return Declined("the weights are not constant");
  if (!ComputesInFloat32(w->dtype())) return Declined("there is no packed kernel for the element type");
  if (conv.type() == "ConvTranspose" && conv.args.Int("group", 1) != 1) return Declined("it has groups");
  if (w->rank() < 3 || conv.input(0).rank.value_or(w->rank()) != w->rank()) return NoMatch();
  WrapInTransposes(graph, conv, "ChannelsLast" + conv.type(), w->rank());
  return Applied();
}

// A pool with a window gains enough to pay for the transposes. The others only keep the layout that their input has.
RewriteResult LayerToChannelsLast(Graph& graph, Node& node) {
  const int rank = node.input(0).rank.value_or(0);
  const Node* transpose = node.input(0).ProducedBy("Transpose");
  if (rank < 3) return NoMatch();
  const bool follows = transpose != nullptr && PermOf(*transpose) == ToChannelsFirst(rank);
  if (!follows && !node.args.Has("kernel_shape")) return NoMatch();
  if (!ComputesInFloat32(node.input(0).dtype)) return Declined("the input may not be float32");
  if (node.outputs.size() > 1 && node.outputs[1] != nullptr) return Declined("the indices are wanted");
  WrapInTransposes(graph, node, "ChannelsLast" + node.type(), rank);
  return Applied();
}

}  // namespace

void RegisterChannelsLast(Registry& registry) {
  registry.Add({"conv-to-channels-last", Stage::kLayout, {"Conv", "ConvTranspose"}, ConvToChannelsLast, Target::kHost});
  std::vector<std::string_view> layers = {"SpatialBN"};
  for (const PoolType& pool : kPoolTypes) layers.push_back(pool.name);
  registry.Add({"layer-to-channels-last", Stage::kLayout, std::move(layers), LayerToChannelsLast, Target::kHost});
}

}  // namespace caffe2_lite
