// Turns each spelling of an 8-bit layer with constant weights into an IntegerFC or an IntegerConv.
#include <limits>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/nn/conv.h"
#include "operators/nn/matmul.h"
#include "operators/quantized/integer_layer_epilogue.h"
#include "operators/quantized/quantize.h"
#include "operators/rewrites/match.h"
#include "operators/rewrites/match_quantized.h"

namespace caffe2_lite {
namespace {

using enum IntegerLayerEpilogue::Input;

// A longer sum could wrap in int32 where it does not in floats.
constexpr int64_t kMaxDepth = std::numeric_limits<int32_t>::max() / (255 * 255);

// An integer layer that is being put together.
struct Layer {
  static Layer Conv(const Node& node) { return {true, node.args}; }
  static Layer FC(int64_t axis, bool transposed) { return {false, FusedFcArgs::Of(axis, transposed)}; }

  int channel_axis() const { return !is_conv && FusedFcArgs(args).transposed ? 1 : 0; }
  int64_t channels() const { return inputs[kW]->tensor()->shape()[channel_axis()]; }

  // Whether W and the parameters are what the operator takes. If not, the nodes as written compute, or name the fault.
  bool IsWellFormed() const {
    const Tensor* w = inputs[kW]->tensor();
    if (w == nullptr || !kByteTypes.Contains(w->dtype()) || w->size() == 0) return false;
    if (is_conv ? w->rank() < 3 || inputs[kX]->rank.value_or(w->rank()) != w->rank() : w->rank() != 2) return false;
    const auto fits = [&](int input, DType dtype, int64_t count) {
      return inputs[input] == nullptr || IsParameter(*inputs[input], {dtype}, count);
    };
    const Value* zero_point = inputs[kXZeroPoint];
    return fits(kWZeroPoint, w->dtype(), channels()) && fits(kWScale, DType::kFloat32, channels()) &&
           fits(kXScale, DType::kFloat32, 1) && fits(kOffsets, DType::kInt32, channels()) &&
           (inputs[kOffsets] == nullptr || inputs[kOffsets]->tensor()->shape() == Shape{channels()}) &&
           (zero_point == nullptr || zero_point->rank == 0 || IsParameter(*zero_point, kByteTypes));
  }

  // Adds the layer before `node`, and returns its result in the model's layout.
  Value& Insert(Graph& graph, const Node& node) const {
    NodeSpec spec = {is_conv ? "IntegerConv" : "IntegerFC", inputs, args};
    const int w_rank = inputs[kW]->tensor()->rank();
    if (is_conv)
      spec.inputs[kX] = &InsertTranspose(graph, node, *inputs[kX], InversePermutation(ToChannelsFirst(w_rank)));
    Value& result = graph.Insert(node, std::move(spec));
    result.name = node.output().name;
    return is_conv ? graph.Insert(node, {"Transpose", {&result}, {{"perm", ToChannelsFirst(w_rank)}}}) : result;
  }

  bool is_conv;
  Args args;
  std::vector<Value*> inputs = std::vector<Value*>(kOffsets + 1);
};

Layer LayerLike(const Node& node) {
  return node.type() == "ConvInteger" || node.type() == "QLinearConv" ? Layer::Conv(node) : Layer::FC(-1, true);
}

RewriteResult DeclineMalformed() {
  return Declined("the weights and parameters are not constant, or are not per channel");
}

// MatMulInteger and ConvInteger.
RewriteResult FromIntegerOperator(Graph& graph, Node& node) {
  Layer layer = LayerLike(node);
  constexpr int kPositions[] = {kX, kW, kXZeroPoint, kWZeroPoint};
  for (int i = 0; i < 4; ++i) layer.inputs[kPositions[i]] = node.inputs[i];
  if (!layer.IsWellFormed()) return DeclineMalformed();
  graph.Replace(node.output(), layer.Insert(graph, node));
  return Applied();
}

// QLinearMatMul and QLinearConv. The Quantize joins the layer later, with the same arithmetic.
RewriteResult FromQLinearOperator(Graph& graph, Node& node) {
  Layer layer = LayerLike(node);
  constexpr int kPositions[] = {kX, kXScale, kXZeroPoint, kW, kWScale, kWZeroPoint};
  for (int i = 0; i < 6; ++i) layer.inputs[kPositions[i]] = node.inputs[i];
  if (layer.is_conv) layer.inputs[kOffsets] = node.inputs[8];
  const std::optional<Quantization> y = PerTensor(node.input(6), node.inputs[7], DType::kUndefined);
  if (!y || !IsParameter(*layer.inputs[kXZeroPoint], kByteTypes) || !layer.IsWellFormed()) return DeclineMalformed();
  graph.Replace(node, {"Quantize", {&layer.Insert(graph, node)}, QuantizationArgs(*y)});
  return Applied();
}

// Whether a DequantizeLinear of weights gives float32, and has at most one scale for each index along `axis`.
bool ScalesAlong(const Node& dequantize, int axis) {
  const Value& scale = dequantize.input(1);
  const Value* zero_point = dequantize.inputs[2];
  const auto& args = ArgsOf<LinearQuantizationArgs>(dequantize);
  if (dequantize.output().dtype != DType::kFloat32 || args.block_size != 0) return false;
  if (zero_point != nullptr && zero_point->tensor()->size() != scale.tensor()->size()) return false;
  return scale.tensor()->size() == 1 || args.axis == axis || args.axis == axis - dequantize.input(0).tensor()->rank();
}

// A float layer whose input and weights are both dequantised.
RewriteResult FromDequantized(Graph& graph, Node& node) {
  const bool is_conv = FindArgs<ConvArgs>(node) != nullptr;
  const Node* x = node.input(0).ProducedBy("Dequantize");
  const Node* transpose = is_conv ? nullptr : node.input(1).ProducedBy("Transpose");
  const bool swaps = transpose != nullptr && PermOf(*transpose) == Shape{1, 0};
  const Node* w = (swaps ? transpose->input(0) : node.input(1)).ProducedBy("DequantizeLinear");
  const auto* const matmul = FindArgs<MatMulArgs>(node);
  const auto* const fc = FindArgs<FcArgs>(node);
  if (x == nullptr || w == nullptr || (matmul != nullptr && matmul->trans_a)) return NoMatch();

  Layer layer = fc != nullptr       ? Layer::FC(fc->axis, fc->transposed != swaps)
                : matmul != nullptr ? Layer::FC(-1, matmul->trans_b == swaps)
                                    : Layer::Conv(node);
  layer.inputs[kX] = x->inputs[0];
  layer.inputs[kW] = w->inputs[0];
  layer.inputs[kWScale] = w->inputs[1];
  layer.inputs[kWZeroPoint] = w->inputs[2];
  if (matmul == nullptr) layer.inputs[kBias] = node.inputs[2];
  if (!layer.IsWellFormed() || !ScalesAlong(*w, layer.channel_axis())) return DeclineMalformed();
  if (w->input(0).tensor()->size() / layer.channels() > kMaxDepth) return Declined("the sums could overflow");

  const Quantization from = QuantizationOf(x->args);
  Tensor zero_point(TypeOf(from), {});
  *static_cast<uint8_t*>(zero_point.mutable_raw_data()) = static_cast<uint8_t>(from.zero_point);
  layer.inputs[kXZeroPoint] = &graph.AddConstant(std::move(zero_point));
  layer.inputs[kXScale] = &graph.AddConstant(Tensor::FromValues<float>({}, {from.scale}));
  graph.Replace(node.output(), layer.Insert(graph, node));
  return Applied();
}

}  // namespace

void RegisterIntegerLayerRewrites(Registry& registry) {
  registry.Add(
      {"pack-integers", Stage::kSimplify, {"ConvInteger", "MatMulInteger"}, FromIntegerOperator, Target::kHost});
  registry.Add(
      {"pack-qlinear", Stage::kSimplify, {"QLinearConv", "QLinearMatMul"}, FromQLinearOperator, Target::kHost});
  registry.Add({"layer-to-integers",
                Stage::kSimplify,
                {"BatchMatMul", "Conv", "FC", "FCTransposed"},
                FromDequantized,
                Target::kHost});
}

}  // namespace caffe2_lite
