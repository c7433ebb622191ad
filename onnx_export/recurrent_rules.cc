// A RecurrentNetwork becomes one direction of an RNN, an LSTM or a GRU, and if its step net is none of those, a Scan.
#include <algorithm>
#include <utility>

#include "onnx_export/layer_pattern.h"
#include "onnx_export/rules.h"
#include "operators/nn/matmul.h"
#include "operators/recurrent/args.h"
#include "operators/recurrent/sequence_shape.h"
#include "operators/tensor/args.h"

namespace caffe2_lite::onnx_export {
namespace {

using Names = std::vector<std::string>;

// These two undo what the importer did to ONNX's weights, where they can.

std::string WithDirectionAxis(Exporter& op, const std::string& blob) {
  if (blob.empty()) return "";
  const Op* const squeeze = op.ProducerOf(blob, "Squeeze");
  const Tensor* const axes =
      squeeze != nullptr && squeeze->inputs.size() > 1 ? op.facts().ValueOf(squeeze->inputs[1]) : nullptr;
  return axes != nullptr && ToInt64s(*axes) == Shape{0} ? squeeze->inputs[0]
                                                        : op.Compute("Unsqueeze", {blob, op.Ints({0}, "axis")});
}

std::string Joined(Exporter& op, const Names& parts) {
  if (parts.size() == 1) return parts[0];
  const Op* const split = op.ProducerOf(parts[0], "Split");
  if (split != nullptr && split->outputs == parts && SplitArgs(split->args).axis == 0) return split->inputs[0];
  return op.Compute("Concat", parts, {{"axis", 0}});
}

// What gives the input's contribution to the gates.
struct Projection {
  std::string x;
  std::string weights;
  std::string bias = {};
};

Projection FindProjection(Exporter& op, int64_t columns) {
  const std::string gates = op.Input(0);
  const Op* const gather = op.ProducerOf(gates, "Gather");
  const bool is_reordered =
      gather != nullptr && GatherArgs(gather->args).axis == 2 && op.facts().RankOf(gather->inputs[1]) == 1;
  const Op* const fc = op.ProducerOf(is_reordered ? gather->inputs[0] : gates, "FC");
  if (fc == nullptr || FcArgs(fc->args, false).axis != 2) {
    const std::string square = op.Compute("ConstantOfShape", {op.Ints({columns, columns}, "square")});
    return {gates, op.Compute("CastLike", {op.Compute("EyeLike", {square}), gates})};
  }
  Projection projection = {fc->inputs[0], fc->inputs[1], fc->inputs.size() > 2 ? fc->inputs[2] : ""};
  if (op.facts().RankOf(projection.x) != 3)
    projection.x = op.Compute("Reshape", {projection.x, op.Ints({0, 0, -1}, "shape")});
  for (std::string* rows : {&projection.weights, &projection.bias}) {
    if (is_reordered && !rows->empty()) *rows = op.Compute("Gather", {*rows, gather->inputs[1]});
  }
  return projection;
}

std::string Bias(Exporter& op, const Projection& input, const LayerPattern& layer) {
  Names biases = layer.biases;
  if (input.bias.empty() && std::ranges::all_of(biases, &std::string::empty)) return "";
  const auto or_zeros = [&](const std::string& bias, const std::string& weights) {
    return bias.empty()
               ? op.Compute("Expand", {op.ScalarLike(0, weights), op.Compute("Shape", {weights}, {{"end", 1}})})
               : bias;
  };
  for (size_t i = 0; i < biases.size(); ++i) biases[i] = or_zeros(biases[i], layer.weights[i]);
  return Joined(op, {or_zeros(input.bias, input.weights), Joined(op, biases)});
}

void EmitLayer(Exporter& op, const LayerPattern& layer, int64_t hidden, bool reverse) {
  const Projection input = FindProjection(op, CheckedMul(layer.gates, hidden));
  const std::string lengths = op.OptionalInput(SequenceShape::kLengths);
  Names inputs = {input.x, WithDirectionAxis(op, input.weights), WithDirectionAxis(op, Joined(op, layer.weights)),
                  WithDirectionAxis(op, Bias(op, input, layer)),
                  lengths.empty() ? "" : op.CastTo(lengths, DType::kInt32)};
  for (const int state : {0, 1})
    inputs.push_back(WithDirectionAxis(op, op.OptionalInput(SequenceShape::kFirstState + state)));
  inputs.push_back(WithDirectionAxis(op, layer.peepholes));
  Args attributes = layer.attributes;
  attributes.Set("hidden_size", hidden);
  if (reverse) attributes.Set("direction", "reverse");

  Names outputs = op.Outputs();
  for (std::string& name : outputs) name = name.empty() ? "" : op.NewName("by_direction");
  op.Emit(layer.type, std::move(inputs), outputs, std::move(attributes));
  for (size_t i = 0; i < outputs.size(); ++i)
    op.Emit("Squeeze", {outputs[i], op.Ints({i == 0 ? 1 : 0}, "axis")}, {op.Output(i)});
}

// The body takes the states, the step and whether each sample is within its length. It gives the states and Y's step.
void EmitScan(Exporter& op, const Net& step, int64_t hidden, bool reverse) {
  const std::string x = op.Input(0);
  const std::string lengths = op.OptionalInput(SequenceShape::kLengths);
  const std::string zero = op.ScalarLike(0, x, "zero");
  const std::string shape = op.Compute(
      "Concat", {op.Compute("Shape", {x}, {{"start", 1}, {"end", 2}}), op.Ints({hidden}, "hidden")}, {{"axis", 0}});
  const size_t states = step.outputs.size();
  Names inputs;
  for (size_t i = 0; i < states; ++i) {
    const std::string given = op.OptionalInput(SequenceShape::kFirstState + i);
    inputs.push_back(given.empty() ? op.Compute("Expand", {zero, shape}) : given);
  }
  inputs.push_back(x);

  Net body = step;
  std::ranges::rotate(body.inputs, body.inputs.begin() + 1);
  body.outputs.push_back(step.outputs[0]);
  if (!lengths.empty()) {
    const std::string steps =
        op.Compute("Range", {op.Int(0), op.Compute("Gather", {op.Compute("Shape", {x}), op.Int(0)}), op.Int(1)});
    const std::string column = op.Compute("Unsqueeze", {op.CastTo(lengths, DType::kInt64), op.Ints({1}, "axis")});
    inputs.push_back(op.Compute("Less", {op.Compute("Unsqueeze", {steps, op.Ints({1, 2}, "axes")}), column}));
    body.inputs.push_back(op.NewName("is_active"));
    for (size_t i = 0; i <= states; ++i) {
      const Names operands = {body.inputs.back(), body.outputs[i], i < states ? body.inputs[i] : zero};
      body.outputs[i] = body.ops.emplace_back(Op{"Where", operands, {op.NewName("kept")}}).outputs[0];
    }
  }
  const int64_t scanned = lengths.empty() ? 1 : 2;
  Args attributes = {{"body", op.Subgraph(body)}, {"num_scan_inputs", scanned}};
  if (reverse) {
    attributes.Set("scan_input_directions", Shape(scanned, 1));
    attributes.Set("scan_output_directions", Shape{1});
  }
  Names outputs = op.AllOutputs(states + 1);
  std::ranges::rotate(outputs, outputs.begin() + 1);
  op.Emit("Scan", std::move(inputs), std::move(outputs), std::move(attributes));
}

}  // namespace

void ExportRecurrentNetwork(Exporter& op) {
  const auto [step_net, hidden, reverse] = RecurrenceArgs(op.attributes());
  const Net& step = *step_net;
  const std::optional<LayerPattern> layer = LayerPattern::Match(step, op.facts());
  layer ? EmitLayer(op, *layer, hidden, reverse) : EmitScan(op, step, hidden, reverse);
}

}  // namespace caffe2_lite::onnx_export
