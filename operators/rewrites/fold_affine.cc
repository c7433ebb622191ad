// Folds a scale and a shift for each channel into the weights and the bias of the layer before it. The arithmetic is in
// float64, and each result is rounded once.
#include <algorithm>
#include <cmath>
#include <functional>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/operator/custom.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/runtime.h"
#include "operators/common/quantized_matrix.h"
#include "operators/nn/normalization.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

// A larger factor could make a weight overflow where the layer's output times the factor does not.
constexpr double kMaxScale = 1e18;
// More than any model has in a row. Each reads the weights through the one before, so this bounds a recursion.
constexpr int kMaxScalings = 16;

// Empty unless the value is a constant float32.
std::vector<double> FloatsOf(const Value& value) {
  if (value.tensor() == nullptr || value.dtype != DType::kFloat32) return {};
  const std::span<const float> floats = value.tensor()->values<float>();
  return {floats.begin(), floats.end()};
}

// Reads weights [groups, inputs, outputs, rest] times a scale [groups, outputs].
struct ScaledReader {
  void operator()(int64_t first, int64_t count, void* to) const {
    ReadElements(w, first, count, to);
    auto* value = static_cast<float*>(to);
    for (int64_t at = first, end = first + count; at < end;) {
      const int64_t row = at / rest / outputs;
      const double* const factors = &scale[row / inputs * outputs];
      for (int64_t output = at / rest % outputs; output < outputs && at < end; ++output) {
        const int64_t stop = std::min(end, (row * outputs + output + 1) * rest);
        for (; at < stop; ++at, ++value) *value = static_cast<float>(*value * factors[output]);
      }
    }
  }

  Tensor w;
  std::vector<double> scale;
  int64_t inputs;
  int64_t outputs;
  int64_t rest;
};

// The number of scales that have been folded into these weights.
int ScalingsOf(const Tensor& w) {
  const ElementReader* reader = ReaderOf(w);
  const ScaledReader* scaled = reader != nullptr ? reader->target<ScaledReader>() : nullptr;
  return scaled != nullptr ? 1 + ScalingsOf(scaled->w) : 0;
}

// A Conv, ConvTranspose, FC, FCTransposed or custom layer whose weights and bias are constant and agree with each
// other.
class Layer {
 public:
  static std::optional<Layer> Producing(const Value& value) {
    const Node* node = value.producer;
    if (node == nullptr) return {};
    const CustomOperator* const custom = CustomOperator::Of(*node->op);
    const bool is_custom =
        custom != nullptr && custom->promises.bias_input && node->inputs.size() > 1 && node->inputs[1] != nullptr;
    const std::optional<LayerForm> form = is_custom ? LayerForm{true, false, 1} : LayerForm::Of(*node);
    if (!form) return {};
    const bool is_fc = form->is_fc;
    const Tensor* w = node->input(1).tensor();
    if (w == nullptr || w->size() == 0 || (is_custom ? w->rank() < 1 : is_fc ? w->rank() != 2 : w->rank() < 3))
      return {};

    // W is [groups, inputs, outputs, rest]. For FC and Conv, `groups` and `inputs` are 1.
    const bool transposed = form->transposed;
    const int64_t groups = transposed ? form->groups : 1;
    if (w->shape()[0] % groups != 0) return {};
    const Layer layer(*node, is_fc, groups, transposed ? w->shape()[0] / groups : 1, w->shape()[transposed ? 1 : 0]);
    const Value* bias = layer.bias();
    if (bias == nullptr) return layer;
    const bool agrees =
        bias->tensor() != nullptr && InfoOf(*bias->tensor()) == TensorInfo{w->dtype(), {layer.channels()}};
    return agrees ? std::optional(layer) : std::nullopt;
  }

  const Node& node() const { return node_; }
  const Value* bias() const { return BiasInput() < node_.inputs.size() ? node_.inputs[BiasInput()] : nullptr; }
  DType dtype() const { return node_.input(1).dtype; }
  int64_t channels() const { return groups_ * outputs_; }
  bool HasChannelsOnAxis1() const { return !is_fc_ || node_.output().rank == 2; }

  // Whether a constant of this shape has one value for each channel, or just one, and leaves the output's shape alone.
  bool IsPerChannel(const Shape& shape) const {
    const int axes_from_channel = is_fc_ ? 1 : node_.input(1).tensor()->rank() - 1;
    if (std::ssize(shape) > node_.output().rank.value_or(axes_from_channel)) return false;
    const int64_t size = NumElements(shape);
    return size == 1 ||
           (size == channels() && std::ssize(shape) >= axes_from_channel && shape.end()[-axes_from_channel] == size);
  }

  // Replaces `last`, which computes `scale * y + shift` from the layer's output y.
  RewriteResult Absorb(Graph& graph, Node& last, const std::vector<double>& scale,
                       const std::vector<double>& shift) const {
    const auto is_moderate = [](double value) { return std::abs(value) <= kMaxScale; };
    if (!std::ranges::all_of(scale, is_moderate)) return Declined("the scale is huge or not finite");
    if (ScalingsOf(*node_.input(1).tensor()) == kMaxScalings) return Declined("the weights have been scaled too often");
    const bool keeps_weights = std::ranges::count(scale, 1) == channels();
    if (!keeps_weights && is_fc_ && QuantizedMatrixOf(*node_.input(1).tensor()) != nullptr)
      return Declined("the weights would not stay quantised");
    std::vector<double> terms = bias() != nullptr ? FloatsOf(*bias()) : std::vector<double>(channels());
    for (int64_t c = 0; c < channels(); ++c) terms[c] = terms[c] * scale[c] + shift[c];
    Value& w = keeps_weights ? node_.input(1) : graph.AddConstant(ScaledWeights(graph, scale), node_.input(1).name);
    return Replace(graph, last, w, Tensor::FromValues<float>({channels()}, {terms.begin(), terms.end()}));
  }

  RewriteResult Replace(Graph& graph, Node& last, Value& w, Tensor new_bias) const {
    std::vector<Value*> inputs = node_.inputs;
    inputs.resize(std::max(inputs.size(), BiasInput() + 1));
    inputs[1] = &w;
    inputs[BiasInput()] = &graph.AddConstant(std::move(new_bias), bias() != nullptr ? bias()->name : "");
    graph.Replace(last, {node_.type(), std::move(inputs), node_.args, &node_});
    return Applied();
  }

 private:
  Layer(const Node& node, bool is_fc, int64_t groups, int64_t inputs, int64_t outputs)
      : node_(node), is_fc_(is_fc), groups_(groups), inputs_(inputs), outputs_(outputs) {}

  size_t BiasInput() const {
    const CustomOperator* const custom = CustomOperator::Of(*node_.op);
    return custom != nullptr ? *custom->promises.bias_input : 2;
  }

  // Every Program of a model gets the same tensor, and so shares its packed form too.
  Tensor ScaledWeights(const Graph& graph, const std::vector<double>& scale) const {
    const Tensor& w = *node_.input(1).tensor();
    const std::string_view factors(reinterpret_cast<const char*>(scale.data()), scale.size() * sizeof(double));
    return graph.runtime().cache.GetTensor({&w}, StrCat("scale", Shape{groups_, inputs_}, factors), [&] {
      const int64_t rest = w.size() / (groups_ * inputs_ * outputs_);
      return DeferredTensor(DType::kFloat32, w.shape(), ScaledReader{w, scale, inputs_, outputs_, rest});
    });
  }

  const Node& node_;
  bool is_fc_;
  int64_t groups_;
  int64_t inputs_;
  int64_t outputs_;
};

RewriteResult FoldBatchNorm(Graph& graph, Node& norm) {
  const std::optional<Layer> layer = Layer::Producing(norm.input(0));
  if (!layer || layer->dtype() != DType::kFloat32) return NoMatch();
  if (!norm.input(0).IsPrivateTo(norm)) return Declined("the layer's output is kept or shared");
  if (!layer->HasChannelsOnAxis1()) return Declined("the FC's output may not be a matrix");
  for (int i = 1; i <= 4; ++i) {
    if (std::ssize(FloatsOf(norm.input(i))) != layer->channels() || norm.input(i).rank != 1) {
      return Declined("a parameter is not a constant float32 for each channel");
    }
  }
  std::vector<double> scale = FloatsOf(norm.input(1));
  std::vector<double> shift = FloatsOf(norm.input(2));
  const std::vector<double> mean = FloatsOf(norm.input(3));
  const std::vector<double> variance = FloatsOf(norm.input(4));
  const double epsilon = ArgsOf<SpatialBnArgs>(norm).epsilon;
  for (int64_t c = 0; c < layer->channels(); ++c) {
    scale[c] /= std::sqrt(variance[c] + epsilon);
    shift[c] -= mean[c] * scale[c];
  }
  return layer->Absorb(graph, norm, scale, shift);
}

// An Add or a Mul with a constant.
RewriteResult FoldConstantOperand(Graph& graph, Node& node) {
  const bool adds = node.type() == "Add";
  for (const int side : {0, 1}) {
    const Value& operand = node.input(1 - side);
    const std::optional<Layer> layer = operand.tensor() != nullptr ? Layer::Producing(node.input(side)) : std::nullopt;
    if (!layer || operand.dtype != layer->dtype()) continue;
    if (!node.input(side).IsPrivateTo(node)) return Declined("the layer's output is kept or shared");
    if (!layer->IsPerChannel(operand.tensor()->shape())) return Declined("the constant is not one for each channel");
    const int64_t channels = layer->channels();
    if (adds && layer->bias() == nullptr && operand.tensor()->size() == channels) {
      return layer->Replace(graph, node, layer->node().input(1), operand.tensor()->Reshaped({channels}));
    }
    std::vector<double> values = FloatsOf(operand);
    if (values.empty()) continue;
    values.resize(channels, values[0]);
    const std::vector<double> neutral(channels, adds ? 1 : 0);
    return layer->Absorb(graph, node, adds ? neutral : values, adds ? values : neutral);
  }
  return NoMatch();
}

}  // namespace

void RegisterFoldAffine(Registry& registry) {
  registry.Add({"fold-batch-norm", Stage::kSimplify, {"SpatialBN"}, FoldBatchNorm});
  // Sinking a transpose may bring the two together.
  for (const Stage stage : {Stage::kSimplify, Stage::kLayout}) {
    registry.Add({"fold-scale-or-bias", stage, {"Add", "Mul"}, FoldConstantOperand});
  }
}

}  // namespace caffe2_lite
