// Puts what follows an IntegerFC or an IntegerConv into its IntegerLayerEpilogue. A float residual and an activation
// join it in products.cc, as they do a LayerEpilogue.
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/nn/matmul.h"
#include "operators/quantized/integer_layer_epilogue.h"
#include "operators/rewrites/match.h"
#include "operators/rewrites/match_quantized.h"

namespace caffe2_lite {
namespace {

using enum IntegerLayerEpilogue::Input;

// The integer layer that produces `value`, if that is of one of these types and has been through no activation.
const Node* LayerOf(const Value& value, TypeSet types) {
  const Node* node = value.producer;
  const bool is_layer = node != nullptr && (node->type() == "IntegerConv" || node->type() == "IntegerFC");
  return is_layer && types.Contains(value.dtype) && !LayerEpilogue::HasActivation(node->args) ? node : nullptr;
}

NodeSpec SpecOf(const Node& layer) { return {layer.type(), layer.inputs, layer.args, &layer}; }

int64_t ChannelsOf(const Node& layer) {
  const auto* const fc = FindArgs<FusedFcArgs>(layer);
  return layer.input(kW).tensor()->shape()[fc != nullptr && fc->transposed ? 1 : 0];
}

// The size of a constant float32 that varies only along the layer's channels and leaves its shape alone. Otherwise 0.
int64_t SizeAlongChannels(const Value& value, const Node& layer) {
  const Tensor* tensor = value.tensor();
  if (tensor == nullptr || value.dtype != DType::kFloat32 || tensor->rank() > layer.output().rank.value_or(1)) return 0;
  const int64_t size = tensor->size();
  return size == 1 || (size == ChannelsOf(layer) && tensor->shape().back() == size) ? size : 0;
}

Value& AsVector(Graph& graph, const Value& constant) {
  return graph.AddConstant(constant.tensor()->Reshaped({constant.tensor()->size()}), constant.name);
}

// Splits the factor of a layer's sums into a scalar, which may be null, and a constant by channel, which is null if the
// factor has another form.
std::pair<Value*, Value*> SplitScale(Value& factor, const Node& layer) {
  if (SizeAlongChannels(factor, layer) > 0) return {nullptr, &factor};
  const Node* product = factor.ProducedBy("Mul");
  for (int side = 0; product != nullptr && side < 2; ++side) {
    if (product->input(side).rank == 0 && SizeAlongChannels(product->input(1 - side), layer) > 0) {
      return {product->inputs[side], product->inputs[1 - side]};
    }
  }
  return {};
}

// Cast(sums) * (x_scale * w_scale), which is how dynamic quantisation returns to floats.
RewriteResult FuseScale(Graph& graph, Node& mul) {
  for (const int side : {0, 1}) {
    const Node* cast = mul.input(side).ProducedBy("Cast");
    const Node* layer = cast != nullptr ? LayerOf(cast->input(0), {DType::kInt32}) : nullptr;
    if (layer == nullptr || cast->output().dtype != DType::kFloat32) continue;
    if (!cast->output().IsPrivateTo(mul) || !layer->output().IsPrivateTo(*cast)) {
      return Declined("the sums are kept or shared");
    }
    const auto [x_scale, w_scale] = SplitScale(mul.input(1 - side), *layer);
    if (w_scale == nullptr) return Declined("the factor is not a scalar times a constant for each channel");
    NodeSpec fused = SpecOf(*layer);
    fused.inputs[kXScale] = x_scale;
    fused.inputs[kWScale] = &AsVector(graph, *w_scale);
    graph.Replace(mul, std::move(fused)).dtype = DType::kFloat32;
    return Applied();
  }
  return NoMatch();
}

RewriteResult FuseBias(Graph& graph, Node& add) {
  for (const int side : {0, 1}) {
    const Node* layer = LayerOf(add.input(side), {DType::kFloat32});
    if (layer == nullptr || layer->inputs[kBias] != nullptr || layer->inputs[kResidual] != nullptr) continue;
    if (SizeAlongChannels(add.input(1 - side), *layer) != ChannelsOf(*layer)) continue;
    if (!add.input(side).IsPrivateTo(add)) return Declined("the product is kept or shared");
    NodeSpec fused = SpecOf(*layer);
    fused.inputs[kBias] = &AsVector(graph, add.input(1 - side));
    graph.Replace(add, std::move(fused)).dtype = DType::kFloat32;
    return Applied();
  }
  return NoMatch();
}

// Makes the bytes that `dequantize` reads the residual.
void SetResidual(NodeSpec& layer, const Node& dequantize) {
  layer.inputs[kResidual] = dequantize.inputs[0];
  layer.args = WithQuantization(std::move(layer.args), "z", QuantizationOf(dequantize.args));
}

RewriteResult ReplaceQuantize(Graph& graph, Node& quantize, NodeSpec layer) {
  layer.args = WithQuantization(std::move(layer.args), "y", QuantizationOf(quantize.args));
  graph.Replace(quantize, std::move(layer));
  return Applied();
}

RewriteResult FuseQuantize(Graph& graph, Node& quantize) {
  const Node* layer = LayerOf(quantize.input(0), {DType::kFloat32});
  if (layer == nullptr) return NoMatch();
  if (!quantize.input(0).IsPrivateTo(quantize)) return Declined("the floats are kept or shared");
  if (layer->inputs[kBias] != nullptr && !layer->input(kBias).constant) return Declined("the bias is not constant");
  NodeSpec fused = SpecOf(*layer);
  if (layer->inputs[kResidual] != nullptr) {
    const Node* residual = layer->input(kResidual).ProducedBy("Dequantize");
    if (residual == nullptr) return Declined("the residual is not quantised");
    SetResidual(fused, *residual);
  }
  return ReplaceQuantize(graph, quantize, std::move(fused));
}

// Quantize(Dequantize(layer) + Dequantize(z)).
RewriteResult FuseQuantizedAdd(Graph& graph, Node& quantize) {
  const Node* add = quantize.input(0).ProducedBy("Add");
  if (add == nullptr || add->inputs[0] == add->inputs[1]) return NoMatch();
  const Node* operands[] = {add->input(0).ProducedBy("Dequantize"), add->input(1).ProducedBy("Dequantize")};
  if (operands[0] == nullptr || operands[1] == nullptr) return NoMatch();
  RewriteResult result = NoMatch();
  // The newer operand first: the other one is then ready, and no product has to wait.
  const int newer = operands[0]->input(0).id > operands[1]->input(0).id ? 0 : 1;
  for (const int side : {newer, 1 - newer}) {
    const Node& dequantize = *operands[side];
    const Node* layer = LayerOf(dequantize.input(0), kByteTypes);
    if (layer == nullptr || layer->inputs[kResidual] != nullptr) continue;
    const std::optional<Quantization> addend = FindQuantization(layer->args, "y");
    const Quantization read = QuantizationOf(dequantize.args);
    if (!addend || Quantization{addend->scale, addend->zero_point, addend->is_signed} != read) continue;
    if (!layer->output().IsPrivateTo(dequantize) || !dequantize.output().IsPrivateTo(*add) ||
        !add->output().IsPrivateTo(quantize)) {
      result = Declined("the product or the sum is kept or shared");
      continue;
    }
    NodeSpec fused = SpecOf(*layer);
    fused.args = WithQuantization(std::move(fused.args), "addend", *addend);
    SetResidual(fused, *operands[1 - side]);
    return ReplaceQuantize(graph, quantize, std::move(fused));
  }
  return result;
}

}  // namespace

void RegisterIntegerEpilogueRewrites(Registry& registry) {
  registry.Add({"fuse-integer-scale", Stage::kFuse, {"Mul"}, FuseScale, Target::kHost});
  registry.Add({"fuse-integer-bias", Stage::kFuse, {"Add"}, FuseBias, Target::kHost});
  registry.Add({"fuse-quantize", Stage::kFuse, {"Quantize"}, FuseQuantize, Target::kHost});
  registry.Add({"fuse-quantized-add", Stage::kFuse, {"Quantize"}, FuseQuantizedAdd, Target::kHost});
}

}  // namespace caffe2_lite
