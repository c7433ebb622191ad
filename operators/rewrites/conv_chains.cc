// Joins a depthwise convolution to the one that expands its channels and to the one that projects them.
#include <algorithm>

#include "caffe2_lite/graph/exact_layers.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/tuned/conv_chain.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/nn/conv.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

// The shape of W, if `node` is a convolution of 2-D images or a chain that ends in one. Otherwise empty.
ShapeView WeightShape(const Node& node) {
  const bool is_conv = node.type() == "ChannelsLastConv" || node.type() == "ChannelsLastConvChain";
  const Tensor* w = is_conv ? node.input(1).tensor() : nullptr;
  return w != nullptr && w->rank() == 4 && w->size() > 0 ? ShapeView(w->shape()) : ShapeView();
}

ConvArgs LastConvOf(const Node& node) { return {node.args, /*transposed=*/false}; }

bool IsDense(const Node& node) { return !WeightShape(node).empty() && LastConvOf(node).groups() == 1; }

bool IsDepthwise(const Node& node) {
  const ShapeView w = WeightShape(node);
  return !w.empty() && w[1] == 1 && w[0] > 1 && w[0] == LastConvOf(node).groups();
}

bool HasOneTap(const Node& conv) { return WeightShape(conv)[2] == 1 && WeightShape(conv)[3] == 1; }

// Each panel of the expanded channels reads the whole input again, and a larger kernel may do better as Winograd's.
bool CanExpand(const Node& node) {
  constexpr int64_t kMaxWindowChannels = 4;
  if (node.type() != "ChannelsLastConv" || !IsDense(node)) return false;
  const ShapeView w = WeightShape(node);
  return w[1] <= (HasOneTap(node) ? w[0] : kMaxWindowChannels);
}

bool CanProject(const Node& node) {
  return IsDense(node) && HasOneTap(node) && !LastConvOf(node).window().strides_or_pads();
}

RewriteResult ChainConvs(Graph& graph, Node& conv) {
  const Node* previous = conv.input(0).producer;
  if (previous == nullptr) return NoMatch();
  if (!(IsDepthwise(conv) && CanExpand(*previous)) && !(CanProject(conv) && IsDepthwise(*previous))) return NoMatch();
  if (!conv.input(0).IsPrivateTo(conv) || conv.inputs[LayerEpilogue::kResidual] == conv.inputs[0]) {
    return Declined("the input is kept or shared");
  }
  if (previous->inputs[LayerEpilogue::kResidual] != nullptr) return Declined("the input has a residual");

  NodeSpec chain = {"ChannelsLastConvChain", conv.inputs, ChainArgs(previous->args, conv.args, conv.origin.location),
                    previous};
  chain.inputs[0] = previous->inputs[0];
  // A chain that is still open ends with the absent inputs of its third link.
  const int links = previous->type() == "ChannelsLastConv" ? 1 : 2;
  chain.inputs.insert(chain.inputs.end(), &previous->inputs[1], &previous->inputs[1] + kInputsPerLink * links);
  InheritExactness(*graph.Replace(conv, std::move(chain)).producer, {&conv});
  return Applied();
}

}  // namespace

void RegisterConvChains(Registry& registry) {
  registry.Add({"chain-convs", Stage::kFuse, {"ChannelsLastConv"}, ChainConvs, Target::kHost});
}

}  // namespace caffe2_lite
