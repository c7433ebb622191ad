// The layers of language models.
#include <memory>
#include <utility>

#include "onnx_import/rules.h"

namespace caffe2_lite {
namespace {

// The size of one axis of a blob, as a scalar.
std::string SizeAlong(NodeTranslator& node, const std::string& blob, int64_t axis) {
  return node.Compute("Gather", {node.Compute("Shape", {blob}), node.Int(axis, "axis")});
}

// Keys or values with a head for each head of `q`. If the counts do not divide, an index is out of range.
std::string RepeatHeads(NodeTranslator& node, const std::string& blob, const std::string& q) {
  const std::string heads = SizeAlong(node, q, 1);
  const std::string group = node.Compute("Div", {heads, SizeAlong(node, blob, 1)});
  const std::string sources = node.Compute("Div", {node.Compute("Range", {node.Int(0), heads, node.Int(1)}), group});
  return node.Compute("Gather", {blob, sources}, {{"axis", int64_t{1}}});
}

// Calls a graph attribute on `x`, if the node has it. The branch of an If that is always taken gives it its own scope.
std::string Modify(NodeTranslator& node, std::string_view attribute, const std::string& x) {
  if (!node.HasSubgraph(attribute)) return x;
  Net body = *node.Subgraph(attribute);
  C2L_CHECK(body.inputs.size() == 1 && body.outputs.size() == 1, Quoted(attribute),
            " must have one input and one output");
  body.ops.insert(body.ops.begin(), Op{"Copy", {x}, std::exchange(body.inputs, {})});
  const Args branches = {{"then_net", std::make_shared<const Net>(std::move(body))},
                         {"else_net", std::make_shared<const Net>(Net{.name = "unchanged", .outputs = {x}})}};
  return node.Compute("If", {node.Constant(Tensor::FromValues<bool>({}, {true}), "always")}, branches);
}

}  // namespace

// V and its cache may have another type than Q, in which the native operator computes.
void TranslateAttention(NodeTranslator& node) {
  std::vector<std::string> inputs = node.Inputs();
  std::vector<std::string> outputs = node.Outputs();
  const std::string present_value = node.Output(2);
  if (!present_value.empty()) outputs[2] = node.NewName("present_value");
  inputs[2] = node.Compute("CastLike", {node.Input(2), node.Input(0)});
  if (!node.OptionalInput(5).empty()) inputs[5] = node.Compute("CastLike", {node.Input(5), node.Input(0)});
  node.Emit("Attention", std::move(inputs), outputs, node.TakeAttributes());
  if (!present_value.empty()) node.Emit("CastLike", {outputs[2], node.Input(2)}, {present_value});
}

void TranslateFlexAttention(NodeTranslator& node) {
  if (!node.HasSubgraph("score_mod") && !node.HasSubgraph("prob_mod")) {
    Args args;
    if (node.attributes().Has("scale")) args.Set("scale", node.attributes().Float("scale"));
    if (node.attributes().Has("softmax_precision"))
      args.Set("softmax_precision", node.attributes().Int("softmax_precision"));
    return node.Emit("Attention", {node.Input(0), node.Input(1), node.Input(2)}, {node.Output(0)}, std::move(args));
  }
  const std::string q = node.Compute("WidenHalves", {node.Input(0)});
  const auto like_q = [&](const std::string& blob) { return node.Compute("CastLike", {blob, q}); };
  std::string scores =
      node.Compute("BatchMatMul", {q, RepeatHeads(node, like_q(node.Input(1)), q)}, {{"trans_b", int64_t{1}}});
  scores = node.attributes().Has("scale")
               ? node.Compute("Scale", {scores}, {{"scale", node.attributes().Float("scale")}})
               : node.Compute("Div", {scores, node.Compute("Sqrt", {like_q(SizeAlong(node, q, 3))})});
  if (node.attributes().Has("softmax_precision"))
    scores = node.Compute("Cast", {scores}, {{"to", node.attributes().Int("softmax_precision")}});
  const std::string weights = Modify(node, "prob_mod", node.Compute("Softmax", {Modify(node, "score_mod", scores)}));
  const std::string y = node.Compute("BatchMatMul", {like_q(weights), RepeatHeads(node, like_q(node.Input(2)), q)});
  node.Emit("CastLike", {y, node.Input(2)}, {node.Output(0)});
}

// The native operator's states are float32.
void TranslateLinearAttention(NodeTranslator& node) {
  node.Ignore({"chunk_size"});
  std::vector<std::string> outputs = {node.Output(0), node.NewName("state")};
  if (!node.Output(2).empty()) outputs.push_back(node.NewName("states"));
  node.Emit("LinearAttention", node.Inputs(), outputs, node.TakeAttributes());
  const std::string past = node.OptionalInput(3);
  for (size_t i = 1; i < outputs.size(); ++i) {
    node.Emit("CastLike", {outputs[i], past.empty() ? node.Input(0) : past}, {node.Output(i)});
  }
}

void TranslateRotaryEmbedding(NodeTranslator& node) {
  const std::string positions = node.OptionalInput(3);
  const auto look_up = [&](const std::string& cache) {
    return positions.empty() ? cache : node.Compute("Gather", {cache, positions});
  };
  node.Emit("RotaryEmbedding", {node.Input(0), look_up(node.Input(1)), look_up(node.Input(2))}, node.Outputs(),
            node.TakeAttributes());
}

}  // namespace caffe2_lite
