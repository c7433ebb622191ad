// Keeps the activations of a quantised model in bytes between its layers. Each of these rewrites is exact.
#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/quantized/quantize.h"
#include "operators/rewrites/match.h"
#include "operators/rewrites/match_quantized.h"

namespace caffe2_lite {
namespace {

// QuantizeLinear and DequantizeLinear become the element-wise Quantize and Dequantize, which the other rewrites match.
RewriteResult ToPerTensor(Graph& graph, Node& node) {
  const auto& args = ArgsOf<LinearQuantizationArgs>(node);
  const bool quantizes = args.quantizes;
  if (node.input(0).constant) return NoMatch();
  const DType bytes = quantizes ? node.output().dtype : node.input(0).dtype;
  const std::optional<Quantization> quantization = PerTensor(node.input(1), node.inputs[2], bytes);
  if (!quantization || args.block_size != 0) return Declined("it is not bytes with one constant scale");
  const DType result = quantizes ? TypeOf(*quantization) : DType::kFloat32;
  if (args.precision.value_or(DType::kFloat32) != DType::kFloat32 || args.output.value_or(result) != result) {
    return Declined("it does not compute in float32");
  }
  if (bytes != DType::kUndefined && bytes != TypeOf(*quantization)) return NoMatch();
  graph.Replace(node, {quantizes ? "Quantize" : "Dequantize", {node.inputs[0]}, QuantizationArgs(*quantization)});
  return Applied();
}

// Rounding keeps the order of numbers, so a clip before it is a clip after it.
RewriteResult ClipIntoQuantize(Graph& graph, Node& quantize) {
  const Node* clip = quantize.input(0).producer;
  const std::optional<Activation> activation = clip != nullptr ? ConstantActivation(*clip) : std::nullopt;
  if (!activation || activation->kind != Activation::Kind::kClip) return NoMatch();
  if (clip->input(0).dtype != DType::kFloat32) return Declined("the input may not be float32");
  if (!(activation->alpha <= activation->beta)) return Declined("the bounds are out of order");
  Quantization to = QuantizationOf(quantize.args);
  const auto to_byte = [&](float bound) {
    const double byte = std::nearbyint(bound / to.scale) + static_cast<double>(to.zero_point);
    return static_cast<int32_t>(std::clamp<double>(byte, to.low, to.high));
  };
  std::tie(to.low, to.high) = std::pair(to_byte(activation->alpha), to_byte(activation->beta));
  graph.Replace(quantize, {"Quantize", {clip->inputs[0]}, QuantizationArgs(to)});
  return Applied();
}

// Whether `value` is dequantised from bytes that quantising it gives back. A huge scale would overflow on the way.
bool RoundTrips(const Value& value, const Quantization& to) {
  const Node* dequantize = value.ProducedBy("Dequantize");
  return dequantize != nullptr && QuantizationOf(dequantize->args) == to && std::isfinite(to.scale * 256) &&
         dequantize->input(0).dtype == TypeOf(to);
}

RewriteResult CancelRoundTrip(Graph& graph, Node& quantize) {
  if (!RoundTrips(quantize.input(0), QuantizationOf(quantize.args))) return NoMatch();
  graph.Replace(quantize.output(), quantize.input(0).producer->input(0));
  return Applied();
}

// Quantize(Select(Dequantize(x))) becomes Select(Quantize(Dequantize(x))), in which the two usually cancel.
RewriteResult HoistQuantize(Graph& graph, Node& quantize) {
  const Node* select = quantize.input(0).producer;
  if (select == nullptr || !select->schema->selects(*select)) return NoMatch();
  const Quantization to = QuantizationOf(quantize.args);
  const bool joins = select->schema->is_variadic();
  NodeSpec spec = {select->type(), select->inputs, select->args, select};
  const std::span<Value*> data = std::span(spec.inputs).first(joins ? spec.inputs.size() : 1);
  const auto is_ready = [&](const Value* x) {
    return joins ? x->ProducedBy("Dequantize") != nullptr : RoundTrips(*x, to);
  };
  if (!std::ranges::all_of(data, is_ready)) return NoMatch();
  if (!quantize.input(0).IsPrivateTo(quantize)) return Declined("the floats are kept or shared");
  for (Value*& x : data) x = &graph.Insert(quantize, {"Quantize", {x}, quantize.args});
  graph.Replace(quantize, std::move(spec));
  return Applied();
}

// Once sinking is over. Bytes are less to move, and a layer can then take them as its residual.
RewriteResult TransposeBytes(Graph& graph, Node& transpose) {
  const Node* dequantize = PrivateProducer(transpose.input(0), "Dequantize", transpose);
  if (dequantize == nullptr) return NoMatch();
  Value& bytes = graph.Insert(transpose, {"Transpose", dequantize->inputs, transpose.args});
  graph.Replace(transpose, {"Dequantize", {&bytes}, dequantize->args, dequantize});
  return Applied();
}

RewriteResult ByteMaxPoolToChannelsLast(Graph& graph, Node& pool) {
  const int rank = pool.input(0).rank.value_or(0);
  if (rank < 3 || !kByteTypes.Contains(pool.input(0).dtype) || pool.outputs[1] != nullptr) return NoMatch();
  WrapInTransposes(graph, pool, "ChannelsLastByteMaxPool", rank);
  return Applied();
}

// The element-wise nodes that compute a value from one tensor of bytes and from scalars.
class ByteFunction {
 public:
  static std::optional<ByteFunction> Of(const Node& last) {
    ByteFunction function;
    return function.Add(last, kMaxDepth) && function.bytes_ != nullptr ? std::optional(function) : std::nullopt;
  }

  Value& bytes() const { return *bytes_; }

  // Repeats the nodes on a constant of all 256 bytes. Folding them gives the table.
  Value& Tabulate(Graph& graph, const Node& before) const {
    Tensor all(bytes_->dtype, {256});
    std::iota(static_cast<uint8_t*>(all.mutable_raw_data()), static_cast<uint8_t*>(all.mutable_raw_data()) + 256, 0);
    std::unordered_map<const Value*, Value*> copies = {{bytes_, &graph.AddConstant(std::move(all))}};
    for (const Node* node : nodes_) {
      NodeSpec copy = {node->type(), node->inputs, node->args, node};
      for (Value*& input : copy.inputs) input = copies.contains(input) ? copies[input] : input;
      copies[&node->output()] = &graph.Insert(before, std::move(copy));
    }
    return *copies[&nodes_.back()->output()];
  }

 private:
  // Deep enough for any activation that is spelt out, and a bound on the search.
  static constexpr int kMaxDepth = 8;

  bool Add(const Node& node, int depth) {
    if (std::ranges::count(nodes_, &node) > 0) return true;
    const bool looks_up = node.type() == "LookUp";
    if (depth == 0 || node.schema->is_random() || node.outputs.size() > 1) return false;
    if (!looks_up && !node.schema->is_elementwise()) return false;
    for (Value* input : std::span(node.inputs).first(looks_up ? 1 : node.inputs.size())) {
      if (input == nullptr || (input->tensor() != nullptr && input->rank == 0)) continue;
      if (input->producer != nullptr && (input->dtype == DType::kFloat32 || input->ProducedBy("LookUp") != nullptr)) {
        if (!Add(*input->producer, depth - 1)) return false;
      } else {
        if (!kByteTypes.Contains(input->dtype) || (bytes_ != nullptr && bytes_ != input)) return false;
        bytes_ = input;
      }
    }
    nodes_.push_back(&node);
    return true;
  }

  Value* bytes_ = nullptr;
  std::vector<const Node*> nodes_;  // Each follows those that it reads.
};

// Quantize(f(Dequantize(x))) has only 256 results.
RewriteResult TabulateFunction(Graph& graph, Node& quantize) {
  const std::optional<ByteFunction> function = ByteFunction::Of(quantize);
  if (!function || function->bytes().constant) return NoMatch();
  graph.Replace(quantize, {"LookUp", {&function->bytes(), &function->Tabulate(graph, quantize)}});
  return Applied();
}

}  // namespace

void RegisterByteRewrites(Registry& registry) {
  registry.Add({"per-tensor-quantization",
                Stage::kSimplify,
                {"DequantizeLinear", "QuantizeLinear"},
                ToPerTensor,
                Target::kHost});
  registry.Add({"clip-into-quantize", Stage::kSimplify, {"Quantize"}, ClipIntoQuantize, Target::kHost});
  registry.Add({"cancel-round-trip", Stage::kSimplify, {"Quantize"}, CancelRoundTrip, Target::kHost});
  registry.Add({"hoist-quantize", Stage::kSimplify, {"Quantize"}, HoistQuantize, Target::kHost});
  registry.Add(
      {"byte-max-pool-to-channels-last", Stage::kLayout, {"MaxPool"}, ByteMaxPoolToChannelsLast, Target::kHost});
  registry.Add({"transpose-bytes", Stage::kFuse, {"Transpose"}, TransposeBytes, Target::kHost});
  registry.Add({"tabulate", Stage::kFuse, {"Quantize"}, TabulateFunction, Target::kHost});
}

}  // namespace caffe2_lite
