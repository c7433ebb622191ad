// On a device, joins element-wise operators into chains. A layer's bias starts the chain that follows the layer, so
// bias, residual and activation cost one pass together.
#include <algorithm>
#include <utility>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/tuned/elementwise_chain.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

constexpr TypeSet kChainTypes = {DType::kFloat32, DType::kFloat16};

bool IsChain(const Node& node) { return node.type() == "ElementwiseChain"; }

// A link takes the carried value first or, if it is binary, second.
bool CanBeLink(const Node& node) {
  return node.device != nullptr && node.schema->joins_chains() && kChainTypes.Contains(node.output().dtype) &&
         (!node.schema->is_variadic() || node.inputs.size() == 2);
}

// Appends the node, which reads `carried` as the result of the link before.
void AddLink(const Node& node, const Value* carried, std::vector<ChainLink>& links, std::vector<Value*>& inputs) {
  ChainLink& link = links.emplace_back(ChainLink{node.type(), node.args, {}, node.origin.name});
  for (Value* input : node.inputs) {
    if (input == nullptr || input == carried) {
      link.inputs.push_back(input == nullptr ? ChainLink::kLeftOut : ChainLink::kCarried);
    } else {
      link.inputs.push_back(static_cast<int>(inputs.size()));
      inputs.push_back(input);
    }
  }
}

RewriteResult ChainElementwise(Graph& graph, Node& node) {
  if (!CanBeLink(node)) return NoMatch();
  RewriteResult result = NoMatch();
  for (int side = 0; side < (node.inputs.size() == 2 ? 2 : 1); ++side) {
    const Value& carried = node.input(side);
    const Node* previous = carried.producer;
    if (previous == nullptr || !(IsChain(*previous) || CanBeLink(*previous))) continue;
    if (!carried.IsPrivateTo(node) || carried.uses.size() != 1 || carried.dtype != node.output().dtype) {
      result = Declined("the input is kept or shared");
      continue;
    }
    std::vector<ChainLink> links;
    std::vector<Value*> inputs;
    if (IsChain(*previous)) {
      links = LinksOf(previous->args);
      inputs = previous->inputs;
    } else {
      AddLink(*previous, nullptr, links, inputs);
    }
    AddLink(node, &carried, links, inputs);
    if (std::ssize(links) > kMaxChainLinks || std::ssize(inputs) > kMaxChainInputs)
      return Declined("the chain is full");
    graph.Replace(node, {"ElementwiseChain", std::move(inputs), ElementwiseChainArgs(links)});
    return Applied();
  }
  return result;
}

RewriteResult DetachBias(Graph& graph, Node& layer) {
  const std::optional<LayerForm> form = LayerForm::Of(layer);
  if (!form) return NoMatch();
  const Tensor* w = layer.input(1).tensor();
  const Tensor* bias = layer.inputs[2] != nullptr ? layer.input(2).tensor() : nullptr;
  const Value& y = layer.output();
  if (w == nullptr || bias == nullptr || y.uses.size() != 1 || !CanBeLink(*y.uses.front().node)) return NoMatch();
  if (w->rank() < 2 || InfoOf(*bias) != TensorInfo{w->dtype(), {form->OutputChannels(w->shape())}}) return NoMatch();
  if (!y.IsPrivateTo(*y.uses.front().node)) return Declined("the result is kept");
  if (form->is_fc && w->dtype() == DType::kFloat16) return Declined("the product would be rounded");

  Shape shape(w->rank() - 1, 1);
  shape[0] = bias->size();
  Value& by_channel = graph.AddConstant(bias->Reshaped(shape), layer.input(2).name);
  Value& product = graph.Insert(layer, {layer.type(), {layer.inputs[0], layer.inputs[1]}, layer.args});
  graph.Replace(layer, {"Add", {&product, &by_channel}});
  return Applied();
}

}  // namespace

void RegisterElementwiseChains(Registry& registry) {
  registry.Add({"detach-bias", Stage::kChain, {}, DetachBias, Target::kDevice});
  registry.Add({"chain-elementwise", Stage::kChain, {}, ChainElementwise, Target::kDevice});
}

}  // namespace caffe2_lite
