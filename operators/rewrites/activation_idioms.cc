// Activations that exporters spell out as several operators. As one, they can join the epilogue of a layer.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/widen.h"
#include "operators/cpu/simd/activation.h"
#include "operators/rewrites/match.h"

namespace caffe2_lite {
namespace {

using Kind = Activation::Kind;

// The relative error with which a model may spell a number in float32.
constexpr double kFloatPrecision = 1e-6;

// The same for the constants of a node. One that is stored in 16 bits stands for any number that rounds to it.
double PrecisionOf(const Node& node) {
  for (const Value* input : node.inputs) {
    const Tensor* const halves = input != nullptr && input->tensor() != nullptr ? HalvesOf(*input->tensor()) : nullptr;
    if (halves != nullptr) return halves->dtype() == DType::kFloat16 ? 0x1p-11 : 0x1p-8;
  }
  return kFloatPrecision;
}

// A value as a number times some factors, however the multiplications are grouped.
class Product {
 public:
  // It looks into the factors that nothing else reads, but not into `atom`.
  explicit Product(Value& value, const Value* atom = nullptr) : atom_(atom) { Multiply(value, nullptr, kMaxDepth); }

  const std::vector<Value*>& factors() const { return factors_; }
  double number() const { return number_; }
  bool HasNumber(double number) const { return std::abs(number_ / number - 1) <= precision_; }
  bool Is(double number, const Value& x, size_t power = 1) const {
    return HasNumber(number) && factors_.size() == power && std::cmp_equal(std::ranges::count(factors_, &x), power);
  }

 private:
  static constexpr int kMaxDepth = 3;

  void Multiply(Value& value, const Node* reader, int depth) {
    const Node* const node = value.producer;
    const bool is_open =
        node != nullptr && depth > 0 && &value != atom_ && (reader == nullptr || value.IsPrivateTo(*reader));
    if (!is_open || !MultiplyByOperands(*node, depth - 1)) factors_.push_back(&value);
  }

  // Returns false if the node is no product.
  bool MultiplyByOperands(const Node& node, int depth) {
    if (const std::optional<WithScalar> scaling = AsScaling(node)) {
      number_ *= scaling->scalar;
      precision_ = std::max(precision_, PrecisionOf(node));
      Multiply(*scaling->operand, &node, depth);
      return true;
    }
    if (node.type() == "Mul") {
      for (Value* input : node.inputs) Multiply(*input, &node, depth);
      return true;
    }
    const std::optional<WithScalar> power = node.type() == "Pow" ? SplitScalar(node) : std::nullopt;
    if (!power || (power->scalar != 2 && power->scalar != 3)) return false;
    factors_.insert(factors_.end(), static_cast<size_t>(power->scalar), power->operand);
    return true;
  }

  const Value* atom_;
  std::vector<Value*> factors_;
  double number_ = 1;
  double precision_ = kFloatPrecision;
};

// The input of the producer of `value`, if that is of this type and nothing else needs its result. Otherwise null.
Value* Under(std::string_view type, const Value* value) {
  const bool is_private = value != nullptr && !value->fetched && value->uses.size() == 1;
  const Node* const node = is_private ? value->ProducedBy(type) : nullptr;
  return node != nullptr ? node->inputs[0] : nullptr;
}

// What `value` is `addend` more than. Otherwise null.
Value* Less(const Value& value, float addend) {
  const Node* const add = value.ProducedBy("Add");
  const std::optional<WithScalar> sum = add != nullptr ? SplitScalar(*add) : std::nullopt;
  return sum && sum->scalar == addend ? sum->operand : nullptr;
}

// Whether `value` is sqrt(2 / pi) * (x + 0.044715 x^3).
bool IsGeluCubic(Value& value, const Value& x) {
  const Product scaled(value, &x);
  if (!scaled.HasNumber(Activation::kSqrt2OverPi) || scaled.factors().size() != 1) return false;
  const Node* const add = scaled.factors()[0]->ProducedBy("Add");
  if (add == nullptr || std::ranges::count(add->inputs, &x) != 1) return false;
  return Product(add->input(add->inputs[0] == &x ? 1 : 0), &x).Is(Activation::kGeluCubic, x, 3);
}

// Each of these matches `product`, which is a number times x times `gate`.
using Matcher = std::optional<NodeSpec> (*)(const Product& product, Value& x, const Value& gate);

// x * sigmoid(alpha * x).
std::optional<NodeSpec> AsSwish(const Product& product, Value& x, const Value& gate) {
  Value* const argument = product.number() == 1 ? Under("Sigmoid", &gate) : nullptr;
  if (argument == nullptr) return {};
  if (argument == &x) return NodeSpec{"Swish", {&x}};
  const std::optional<WithScalar> scaled =
      argument->producer != nullptr ? AsScaling(*argument->producer) : std::nullopt;
  if (!scaled || scaled->operand != &x) return {};
  return NodeSpec{"Swish", {&x}, {{"alpha", scaled->scalar}}};
}

// x / 2 * (1 + erf(x / sqrt(2))), or the same with the tanh of that cubic.
std::optional<NodeSpec> AsGelu(const Product& product, Value& x, const Value& gate) {
  const Value* const odd = product.number() == 0.5 ? Less(gate, 1) : nullptr;
  if (Value* const argument = Under("Erf", odd); argument && Product(*argument, &x).Is(1 / std::numbers::sqrt2, x)) {
    return NodeSpec{"Gelu", {&x}, {{"approximate", "none"}}};
  }
  if (Value* const argument = Under("Tanh", odd); argument && IsGeluCubic(*argument, x)) {
    return NodeSpec{"Gelu", {&x}, {{"approximate", "tanh"}}};
  }
  return {};
}

// x * tanh(softplus(x)).
std::optional<NodeSpec> AsMish(const Product& product, Value& x, const Value& gate) {
  if (product.number() != 1 || Under("Softplus", Under("Tanh", &gate)) != &x) return {};
  return NodeSpec{"Mish", {&x}};
}

// x * clip(x + 3, 0, 6) / 6, or x times the HardSigmoid that is the same.
std::optional<NodeSpec> AsHardSwish(const Product& product, Value& x, const Value& gate) {
  const Node* const node = !gate.fetched && gate.uses.size() == 1 ? gate.producer : nullptr;
  const std::optional<Activation> activation = node != nullptr ? ConstantActivation(*node) : std::nullopt;
  if (!activation) return {};
  const bool clips =
      activation == Activation{Kind::kClip, 0, 6} && product.HasNumber(1. / 6) && Less(node->input(0), 3) == &x;
  const bool is_sigmoid = activation->kind == Kind::kHardSigmoid &&
                          std::abs(activation->alpha * 6 - 1) < kFloatPrecision && activation->beta == 0.5F &&
                          product.number() == 1 && node->inputs[0] == &x;
  if (!clips && !is_sigmoid) return {};
  return NodeSpec{"HardSwish", {&x}};
}

// The activations that are x times a function of x. As x has several readers, a Product never looks into it.
template <Matcher kMatch>
RewriteResult FuseGated(Graph& graph, Node& node) {
  const Product product(node.output());
  if (product.factors().size() != 2) return NoMatch();
  for (const int side : {0, 1}) {
    std::optional<NodeSpec> spec = kMatch(product, *product.factors()[side], *product.factors()[1 - side]);
    if (!spec) continue;
    graph.Replace(node, *std::move(spec));
    return Applied();
  }
  return NoMatch();
}

}  // namespace

void RegisterActivationIdioms(Registry& registry) {
  registry.Add({"fuse-swish", Stage::kSimplify, {"Mul"}, FuseGated<AsSwish>});
  registry.Add({"fuse-gelu", Stage::kSimplify, {"Mul", "Div"}, FuseGated<AsGelu>});
  registry.Add({"fuse-mish", Stage::kSimplify, {"Mul"}, FuseGated<AsMish>});
  registry.Add({"fuse-hard-swish", Stage::kSimplify, {"Mul", "Div"}, FuseGated<AsHardSwish>});
}

}  // namespace caffe2_lite
