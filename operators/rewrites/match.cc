#include "operators/rewrites/match.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "caffe2_lite/graph/node_args.h"
#include "operators/nn/activation.h"
#include "operators/nn/conv.h"
#include "operators/nn/matmul.h"
#include "operators/tensor/args.h"

namespace caffe2_lite {

Node* PrivateProducer(const Value& value, std::string_view type, const Node& reader) {
  return value.IsPrivateTo(reader) ? value.ProducedBy(type) : nullptr;
}

bool HasOneOutput(const Node& node) {
  return node.outputs[0] != nullptr && std::ranges::count(node.outputs, nullptr) + 1 == std::ssize(node.outputs);
}

std::optional<float> ScalarBeside(const Value& constant, const Value& partner) {
  const Tensor* tensor = constant.tensor();
  if (tensor == nullptr || tensor->dtype() != DType::kFloat32 || tensor->size() != 1) return {};
  return tensor->rank() <= partner.rank.value_or(0) ? std::optional(*tensor->data<float>()) : std::nullopt;
}

std::optional<WithScalar> SplitScalar(const Node& node) {
  for (int side = 0; side <= (node.schema->commutes() ? 1 : 0); ++side) {
    if (const auto scalar = ScalarBeside(node.input(1 - side), node.input(side))) return {{node.inputs[side], *scalar}};
  }
  return {};
}

std::optional<WithScalar> AsScaling(const Node& node) {
  if (node.type() == "Scale") return {{node.inputs[0], ActivationOf(node.type(), node.args)->alpha}};
  if (node.type() == "Mul") return SplitScalar(node);
  const std::optional<WithScalar> quotient = node.type() == "Div" ? SplitScalar(node) : std::nullopt;
  if (!quotient || !std::isnormal(1 / quotient->scalar)) return {};
  return {{quotient->operand, 1 / quotient->scalar}};
}

bool IsSquareOf(const Value& value, const Value& root) {
  if (const Node* mul = value.ProducedBy("Mul")) return mul->inputs[0] == &root && mul->inputs[1] == &root;
  const Node* pow = value.ProducedBy("Pow");
  return pow != nullptr && pow->inputs[0] == &root && ScalarBeside(pow->input(1), root) == 2.F;
}

std::optional<Activation> ConstantActivation(const Node& node) {
  if (node.type() != "Clip") return ActivationOf(node.type(), node.args);
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto bound = [&](int input, float absent) {
    return node.inputs[input] != nullptr ? ScalarBeside(node.input(input), node.input(input)) : absent;
  };
  const std::optional<float> low = bound(1, -kInfinity);
  const std::optional<float> high = bound(2, kInfinity);
  return low && high ? std::optional(Activation{Activation::Kind::kClip, *low, *high}) : std::nullopt;
}

Shape PermOf(const Node& transpose) {
  return ArgsOf<TransposeArgs>(transpose).PermFor(transpose.input(0).rank.value_or(0));
}

Shape ToChannelsFirst(int rank) {
  Shape perm(rank);
  std::iota(perm.begin() + 2, perm.end(), 1);
  perm[1] = rank - 1;
  return perm;
}

bool ComputesInFloat32(DType dtype) { return dtype == DType::kFloat32 || kHalfTypes.Contains(dtype); }

Value& InsertTranspose(Graph& graph, const Node& before, Value& value, Shape perm) {
  Value& transposed = graph.Insert(before, {"Transpose", {&value}, {{"perm", std::move(perm)}}});
  transposed.name = value.name;
  return transposed;
}

void ReplaceWithTransposed(Graph& graph, Node& node, NodeSpec spec, const Shape& perm, const Node* origin) {
  const size_t count = spec.outputs;
  const Node& results = *graph.Insert(node, std::move(spec)).producer;
  // All are inserted first, since the first replacement may erase `node`.
  std::vector<std::pair<Value*, Value*>> replacements;
  for (size_t i = 0; i < count; ++i) {
    Value* const old = node.outputs[i];
    if (old == nullptr) continue;
    Value& result = *results.outputs[i];
    result.name = old->name;
    result.rank = perm.size();
    if (old->dtype != DType::kUndefined) result.dtype = old->dtype;
    replacements.emplace_back(old, &graph.Insert(node, {"Transpose", {&result}, {{"perm", perm}}, origin}));
  }
  for (const auto& [old, transposed] : replacements) graph.Replace(*old, *transposed);
}

void WrapInTransposes(Graph& graph, Node& node, std::string_view type, int rank) {
  NodeSpec spec = {type, node.inputs, node.args};
  spec.inputs[0] = &InsertTranspose(graph, node, node.input(0), InversePermutation(ToChannelsFirst(rank)));
  ReplaceWithTransposed(graph, node, std::move(spec), ToChannelsFirst(rank));
}

Value& AddInts(Graph& graph, const Shape& values) {
  return graph.AddConstant(Tensor::FromValues({std::ssize(values)}, values));
}

std::optional<LayerForm> LayerForm::Of(const Node& node) {
  if (const auto* fc = FindArgs<FcArgs>(node)) return LayerForm{true, fc->transposed, 1};
  const auto* const conv = FindArgs<ConvArgs>(node);
  return conv != nullptr ? std::optional(LayerForm{false, conv->is_transposed(), conv->groups()}) : std::nullopt;
}

}  // namespace caffe2_lite
