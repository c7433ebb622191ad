// Wraps convolutions, and the layers that follow them, in transposes to and from channels last. Sinking and merging
// then remove all but the outermost.
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/nn/pool.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

RewriteResult ConvToChannelsLast(Graph& graph, Node& conv) {
  const std::optional<LayerForm> form = conv.schema->channels_last_type().empty() ? std::nullopt : LayerForm::Of(conv);
  if (!form) return NoMatch();
  const Tensor* w = conv.input(1).tensor();
  if (w == nullptr) return Declined("the weights are not constant");
  if (!ComputesInFloat32(w->dtype())) return Declined("there is no packed kernel for the element type");
  if (form->transposed && form->groups != 1) return Declined("it has groups");
  if (w->rank() < 3 || conv.input(0).rank.value_or(w->rank()) != w->rank()) return NoMatch();
  WrapInTransposes(graph, conv, conv.schema->channels_last_type(), w->rank());
  return Applied();
}

// A pool with a window gains enough to pay for the transposes. The others only keep the layout that their input has.
RewriteResult LayerToChannelsLast(Graph& graph, Node& node) {
  if (node.schema->channels_last_type().empty() || LayerForm::Of(node)) return NoMatch();
  const int rank = node.input(0).rank.value_or(0);
  const Node* transpose = node.input(0).ProducedBy("Transpose");
  if (rank < 3) return NoMatch();
  const bool follows = transpose != nullptr && PermOf(*transpose) == ToChannelsFirst(rank);
  const auto* const pool = FindArgs<PoolArgs>(node);
  if (!follows && (pool == nullptr || pool->is_global())) return NoMatch();
  if (!ComputesInFloat32(node.input(0).dtype)) return Declined("the input may not be float32");
  if (node.outputs.size() > 1 && node.outputs[1] != nullptr) return Declined("the indices are wanted");
  WrapInTransposes(graph, node, node.schema->channels_last_type(), rank);
  return Applied();
}

}  // namespace

void RegisterChannelsLast(Registry& registry) {
  registry.Add({"conv-to-channels-last", Stage::kLayout, {}, ConvToChannelsLast, Target::kHost});
  registry.Add({"layer-to-channels-last", Stage::kLayout, {}, LayerToChannelsLast, Target::kHost});
}

}  // namespace caffe2_lite
