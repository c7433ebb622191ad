// Wraps convolutions, and the layers that follow them, in transposes to and from channels last. Sinking and merging
// then remove all but the outermost.
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/tuned/sliding_conv.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

bool ComesFromChannelsLast(const Value& value, int rank) {
  const Node* transpose = value.ProducedBy("Transpose");
  return transpose != nullptr && PermOf(*transpose) == ToChannelsFirst(rank);
}

// With channels last a vector holds channels, and with channels first neighbouring pixels. So a layer with few outputs
// keeps the layout that its input has. Small groups stay channels first, unless they have a kernel of their own.
bool PrefersPlanes(const Node& conv, const LayerForm& form, const Shape& w) {
  constexpr int64_t kFewChannels = 7;
  const int64_t outputs = form.OutputChannels(w);
  const int64_t group_outputs = outputs / form.groups;
  const int64_t group_inputs = form.transposed ? w[0] / form.groups : w[1];
  const int64_t stride = ArgsOf<ConvArgs>(conv).window().last_stride();
  // The phases of a transposed convolution can fill a vector too.
  if (form.transposed ? group_outputs > kFewChannels / stride : group_outputs > kFewChannels || stride > 1)
    return false;
  if (outputs <= kFewChannels) return !ComesFromChannelsLast(conv.input(0), static_cast<int>(w.size()));
  return form.transposed ? group_inputs * group_outputs > 1 : !SlidingConv::Suits(group_inputs, group_outputs);
}

RewriteResult ConvToChannelsLast(Graph& graph, Node& conv) {
  const std::optional<LayerForm> form = conv.schema->channels_last_type().empty() ? std::nullopt : LayerForm::Of(conv);
  if (!form) return NoMatch();
  const Tensor* w = conv.input(1).tensor();
  if (w == nullptr) return Declined("the weights are not constant");
  if (!ComputesInFloat32(w->dtype())) return Declined("there is no packed kernel for the element type");
  if (w->rank() < 3 || conv.input(0).rank.value_or(w->rank()) != w->rank()) return NoMatch();
  if (PrefersPlanes(conv, *form, w->shape())) return Declined("it has too few channels to fill a vector");
  WrapInTransposes(graph, conv, conv.schema->channels_last_type(), w->rank());
  return Applied();
}

// The other layers only keep the layout that their input has.
RewriteResult LayerToChannelsLast(Graph& graph, Node& node) {
  if (node.schema->channels_last_type().empty() || LayerForm::Of(node)) return NoMatch();
  const int rank = node.input(0).rank.value_or(0);
  if (rank < 3 || !ComesFromChannelsLast(node.input(0), rank)) return NoMatch();
  if (!ComputesInFloat32(node.input(0).dtype)) return Declined("the input may not be float32");
  if (node.outputs.size() > 1 && node.outputs[1] != nullptr) return Declined("the indices are wanted");
  WrapInTransposes(graph, node, node.schema->channels_last_type(), rank);
  return Applied();
}

// Vision transformers turn images into tokens and back by a Reshape and a Transpose. With channels last, the two are
// the same memory.
RewriteResult ReshapeToChannelsLast(Graph& graph, Node& reshape) {
  const Value& x = reshape.input(0);
  const int rank = reshape.output().rank.value_or(0);
  if (rank < 3 || x.rank < 3 || !ComesFromChannelsLast(x, *x.rank) || x.dtype != DType::kFloat32) return NoMatch();
  const std::optional<int64_t> channels = x.dim(1).size();
  if (!channels || reshape.output().dim(1).size() != channels) return Declined("the channels may change");
  NodeSpec spec = {"ChannelsLastReshape", {x.producer->inputs[0], reshape.inputs[1]}, reshape.args};
  ReplaceWithTransposed(graph, reshape, std::move(spec), ToChannelsFirst(rank));
  return Applied();
}

}  // namespace

void RegisterChannelsLast(Registry& registry) {
  registry.Add({"conv-to-channels-last", Stage::kLayout, {}, ConvToChannelsLast, Target::kHost});
  registry.Add({"layer-to-channels-last", Stage::kLayout, {}, LayerToChannelsLast, Target::kHost});
  registry.Add({"reshape-to-channels-last", Stage::kLayout, {"Reshape"}, ReshapeToChannelsLast, Target::kHost});
}

}  // namespace caffe2_lite
