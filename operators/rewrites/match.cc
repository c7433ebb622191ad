#include "operators/rewrites/match.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "operators/nn/activation.h"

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
  const bool commutes = node.type() == "Add" || node.type() == "Mul";
  for (int side = 0; side <= (commutes ? 1 : 0); ++side) {
    if (const auto scalar = ScalarBeside(node.input(1 - side), node.input(side))) return {{node.inputs[side], *scalar}};
  }
  return {};
}

std::optional<WithScalar> AsScaling(const Node& node) {
  if (node.type() == "Scale") return {{node.inputs[0], node.args.Float("scale", 1)}};
  if (node.type() == "Mul") return SplitScalar(node);
  const std::optional<WithScalar> quotient = node.type() == "Div" ? SplitScalar(node) : std::nullopt;
  if (!quotient || !std::isnormal(1 / quotient->scalar)) return {};
  return {{quotient->operand, 1 / quotient->scalar}};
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
  Shape perm = transpose.args.Ints("perm");
  if (perm.empty()) {
    perm.resize(transpose.input(0).rank.value_or(0));
    std::iota(perm.rbegin(), perm.rend(), 0);
  }
  return perm;
}

Shape ToChannelsFirst(int rank) {
  Shape perm(rank);
  std::iota(perm.begin() + 2, perm.end(), 1);
  perm[1] = rank - 1;
  return perm;
}

bool IsLastAxis(int64_t axis, const Value& value) { return axis == -1 || (value.rank && axis == *value.rank - 1); }

bool ComputesInFloat32(DType dtype) { return dtype == DType::kFloat32 || kHalfTypes.Contains(dtype); }

Value& InsertTranspose(Graph& graph, const Node& before, Value& value, Shape perm) {
  Value& transposed = graph.Insert(before, {"Transpose", {&value}, {{"perm", std::move(perm)}}});
  transposed.name = value.name;
  return transposed;
}

void ReplaceWithTransposed(Graph& graph, Node& node, NodeSpec spec, Shape perm, const Node* origin) {
  Value& result = graph.Insert(node, std::move(spec));
  result.name = node.output().name;
  result.rank = perm.size();
  result.dtype = node.output().dtype;
  graph.Replace(node, {"Transpose", {&result}, {{"perm", std::move(perm)}}, origin});
}

void WrapInTransposes(Graph& graph, Node& node, std::string_view type, int rank) {
  NodeSpec spec = {type, node.inputs, node.args};
  spec.inputs[0] = &InsertTranspose(graph, node, node.input(0), InversePermutation(ToChannelsFirst(rank)));
  ReplaceWithTransposed(graph, node, std::move(spec), ToChannelsFirst(rank));
}

Value& AddInts(Graph& graph, const Shape& values) {
  return graph.AddConstant(Tensor::FromValues({std::ssize(values)}, values));
}

}  // namespace caffe2_lite
