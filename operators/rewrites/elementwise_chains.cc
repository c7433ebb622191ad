// On a device, joins element-wise operators into chains. A layer's bias starts the chain that follows the layer, so
// bias, residual and activation cost one pass together.
#include <algorithm>
#include <utility>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/tuned/elementwise_chain.h"
#include "operators/nn/activation.h"

namespace caffe2_lite {
namespace {

constexpr TypeSet kChainTypes = {DType::kFloat32, DType::kFloat16};

bool IsChain(const Node& node) { return node.type() == "ElementwiseChain"; }

// Each of these gives floats of its first input's type, and can take the carried value first or, if binary, second.
bool CanBeLink(const Node& node) {
  constexpr std::string_view kBinary[] = {"Add", "Div", "Max", "Min", "Mul", "PRelu", "Pow", "Sub", "Sum"};
  constexpr std::string_view kUnary[] = {"Abs", "Clip", "Negative", "Reciprocal", "Sqrt"};
  if (node.device == nullptr || !node.schema->is_elementwise() || !kChainTypes.Contains(node.output().dtype))
    return false;
  if (std::ranges::count(kBinary, node.type()) > 0) return node.inputs.size() == 2;
  return std::ranges::count(kUnary, node.type()) > 0 || ActivationOf(node.type(), node.args);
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

// The number of channels that a layer with these weights gives, or -1 if they cannot be its weights.
int64_t OutputChannels(const Node& layer, const Tensor& w) {
  if (w.rank() < 2) return -1;
  if (layer.type() == "ConvTranspose") return CheckedMul(w.shape()[1], layer.args.Int("group", 1));
  return w.shape()[layer.type() == "FCTransposed" ? 1 : 0];
}

RewriteResult DetachBias(Graph& graph, Node& layer) {
  const Tensor* w = layer.input(1).tensor();
  const Tensor* bias = layer.inputs[2] != nullptr ? layer.input(2).tensor() : nullptr;
  const Value& y = layer.output();
  if (w == nullptr || bias == nullptr || y.uses.size() != 1 || !CanBeLink(*y.uses.front().node)) return NoMatch();
  if (bias->dtype() != w->dtype() || bias->shape() != Shape{OutputChannels(layer, *w)}) return NoMatch();
  if (!y.IsPrivateTo(*y.uses.front().node)) return Declined("the result is kept");
  if (layer.type().starts_with("FC") && w->dtype() == DType::kFloat16) return Declined("the product would be rounded");

  Shape shape(w->rank() - 1, 1);
  shape[0] = bias->size();
  Value& by_channel = graph.AddConstant(bias->Reshaped(shape), layer.input(2).name);
  Value& product = graph.Insert(layer, {layer.type(), {layer.inputs[0], layer.inputs[1]}, layer.args});
  graph.Replace(layer, {"Add", {&product, &by_channel}});
  return Applied();
}

}  // namespace

void RegisterElementwiseChains(Registry& registry) {
  registry.Add(
      {"detach-bias", Stage::kChain, {"Conv", "ConvTranspose", "FC", "FCTransposed"}, DetachBias, Target::kDevice});
  registry.Add({"chain-elementwise", Stage::kChain, {}, ChainElementwise, Target::kDevice});
}

}  // namespace caffe2_lite
