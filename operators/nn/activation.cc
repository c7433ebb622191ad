#include "operators/nn/activation.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <span>
#include <type_traits>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/arithmetic.h"
#include "operators/common/formula.h"
#include "operators/common/scalar.h"
#include "operators/common/vector_row.h"
#include "operators/cpu/simd/double_activation.h"

namespace caffe2_lite {
namespace {

using Kind = Activation::Kind;

// An operator type, its function with the default parameters, and the arguments that set them.
struct Definition {
  std::string_view type;
  Activation defaults;
  std::string_view alpha = {};
  std::string_view beta = {};
};

constexpr Definition kDefinitions[] = {
    {"Affine", {Kind::kAffine, 1, 0}, "alpha", "beta"},
    {"Celu", {Kind::kCelu, 1}, "alpha"},
    {"Elu", {Kind::kElu, 1}, "alpha"},
    {"Erf", {Kind::kErf}},
    {"Exp", {Kind::kExp}},
    {"Gelu", {Kind::kGelu}},
    {"HardSigmoid", {Kind::kHardSigmoid, 0.2F, 0.5F}, "alpha", "beta"},
    {"HardSwish", {Kind::kHardSwish}},
    {"LeakyRelu", {Kind::kLeakyRelu, 0.01F}, "alpha"},
    {"Mish", {Kind::kMish}},
    {"Relu", {Kind::kClip, 0, std::numeric_limits<float>::infinity()}},
    {"Scale", {Kind::kAffine, 1, -0.F}, "scale"},  // Adding -0 changes no number, not even a zero's sign.
    {"ScaledTanh", {Kind::kScaledTanh, 1, 1}, "alpha", "beta"},
    {"Selu", {Kind::kSelu, 1.67326324F, 1.05070099F}, "alpha", "gamma"},
    {"Sigmoid", {Kind::kSigmoid}},
    {"Softplus", {Kind::kSoftplus}},
    {"Softsign", {Kind::kSoftsign}},
    {"Swish", {Kind::kSwish, 1}, "alpha"},
    {"Tanh", {Kind::kTanh}},
    {"ThresholdedRelu", {Kind::kThresholdedRelu, 1}, "alpha"},
};

const Definition* FindDefinition(std::string_view type) {
  const Definition* found = std::ranges::find(kDefinitions, type, &Definition::type);
  return found != std::end(kDefinitions) ? found : nullptr;
}

Activation Read(const Definition& definition, const Args& args, const std::string& prefix = {}) {
  Activation result = definition.defaults;
  if (!definition.alpha.empty()) result.alpha = args.Float(StrCat(prefix, definition.alpha), result.alpha);
  if (!definition.beta.empty()) result.beta = args.Float(StrCat(prefix, definition.beta), result.beta);
  if (result.kind == Kind::kGelu && args.Choice(prefix + "approximate", {"none", "tanh"}) == 1) {
    result.kind = Kind::kGeluTanh;
  }
  return result;
}

// Applies a function that has parameters, one element at a time.
template <class T, class Function>
ElementFunction EachElement(Function function, ElementFunction::Cost cost) {
  const auto map = [function](const Row& row) {
    const T* const x = static_cast<const T*>(row.in[0]);
    std::transform(x, x + row.count, static_cast<T*>(row.out), function);
  };
  return {DTypeOf<T>(), map, cost};
}

void ActivateRow(const Activation& activation, const float* x, const Row& row) {
  simd::Activate(activation, x, static_cast<float*>(row.out), row.count);
}

void ActivateRow(const Activation& activation, const double* x, const Row& row) {
  simd::ActivateDoubles(activation, x, static_cast<double*>(row.out), row.count);
}

struct Rectify {
  template <class T>
  T operator()(T x) const {
    return std::max(x, T{0});
  }
};

// With integers it must be Relu.
ElementFunction ActivationFunction(const Activation& activation, DType dtype, bool tuned) {
  return NumericTypes::Dispatch(dtype, [&]<class T>() -> ElementFunction {
    if constexpr (std::is_floating_point_v<T>) {
      if (!tuned) return EachElement<T>(activation, ElementFunction::kLibraryCall);
      return {dtype, [activation](const Row& row) { ActivateRow(activation, static_cast<const T*>(row.in[0]), row); },
              activation.only_clips() ? ElementFunction::kVectorStep : ElementFunction::kVectorPolynomial};
    } else {
      return ExactFunction<Rectify, T, T>(tuned);
    }
  });
}

class Activate final : public ElementOperator {
 public:
  Activate(const Args& args, const Definition* definition) : activation_(Read(*definition, args)) {}

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    const bool is_relu = activation_.kind == Kind::kClip;
    const DType dtype = ctx.Input(0, is_relu ? NumericTypes::kSet : FloatTypes::kSet).dtype;
    return formula.Apply(ActivationFunction(activation_, dtype, ctx.tuned()), inputs);
  }

 private:
  Activation activation_;
};

// GeGLU and SwiGLU: an activation of A, times B.
class Gate final : public ElementOperator {
 public:
  Gate(const Args& args, const Definition* definition) : activation_(Read(*definition, args)) {}

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    const auto& [dtype, shape] = ctx.Input(0, FloatTypes::kSet);
    C2L_CHECK(ctx.InputLike(1, 0).shape == shape, "A has shape ", shape, " but B has ", ctx.Input(1).shape);
    const Term gates = formula.Apply(ActivationFunction(activation_, dtype, ctx.tuned()), {inputs[0]});
    return formula.Apply(ArithmeticFunction(Arithmetic::kMul, dtype, ctx.tuned()), {gates, inputs[1]});
  }

  bool BroadcastsFreely() const override { return false; }

 private:
  Activation activation_;
};

// If min > max, every element becomes max.
class Clip final : public ElementOperator {
 public:
  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    const TensorInfo& x = ctx.Input(0, NumericTypes::kSet);
    std::array<Term, Row::kMaxInputs> operands = {inputs[0], inputs[0], inputs[0]};
    for (const int bound : {1, 2}) {
      if (!ctx.HasInput(bound)) continue;
      C2L_CHECK(ctx.InputLike(bound, 0).size() == 1, ctx.InputName(bound), " must be one number");
      operands[bound] = inputs[bound];
    }
    return NumericTypes::Dispatch(x.dtype, [&]<class T>() {
      return formula.Apply(Function<T>(ctx.HasInput(1), ctx.HasInput(2), ctx.tuned()), operands, x.shape);
    });
  }

  bool BroadcastsFreely() const override { return false; }

 private:
  struct Clamp {
    template <class T>
    T operator()(T x, T low, T high) const {
      const T raised = x < low ? low : x;
      return high < raised ? high : raised;
    }
  };

  // It ignores the operand in the place of a bound that was left out.
  template <class T>
  static ElementFunction Function(bool has_low, bool has_high, bool tuned) {
    const RowFn clamp = tuned && HasVectors() ? VectorRow<Clamp, T, T, T, T> : MapRow<Clamp, T, T, T, T>;
    const auto bounded = [=](const Row& row) {
      clamp({{row.in[0], has_low ? row.in[1] : &scalar::kLowest<T>, has_high ? row.in[2] : &scalar::kHighest<T>},
             {1, 0, 0},
             row.out,
             row.count});
    };
    return {DTypeOf<T>(), bounded, ElementFunction::kVectorStep};
  }
};

// Zeroes what lies in [-lambd, lambd], and moves the rest toward zero by `bias`.
class Shrink final : public ElementOperator {
 public:
  explicit Shrink(const Args& args) : threshold_(args.Float("lambd", 0.5F)), bias_(args.Float("bias", 0)) {}

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    const DType dtype = ctx.Input(0, NumericTypes::kSet).dtype;
    if (ctx.tuned() && dtype == DType::kFloat32 && HasVectors()) {
      const auto shrink = [this](const Row& row) {
        VectorRow<OfFloats, float, float, float, float>(
            {{row.in[0], &threshold_, &bias_}, {1, 0, 0}, row.out, row.count});
      };
      return formula.Apply({dtype, shrink, ElementFunction::kVectorStep}, inputs);
    }
    return NumericTypes::Dispatch(dtype, [&]<class T>() {
      const auto shrink = [this](T element) {
        const auto x = static_cast<double>(element);
        return scalar::Convert<T>(x < -threshold_ ? x + bias_ : x > threshold_ ? x - bias_ : 0);
      };
      return formula.Apply(EachElement<T>(shrink, ElementFunction::kScalarStep), inputs);
    });
  }

 private:
  // It masks bits, since the compiler will not select between sums that the source computes only on a condition.
  struct OfFloats {
    float operator()(float x, float threshold, float bias) const {
      const int32_t below = -int32_t{x < -threshold};
      const int32_t above = -int32_t{x > threshold} & ~below;
      return std::bit_cast<float>((std::bit_cast<int32_t>(x + bias) & below) |
                                  (std::bit_cast<int32_t>(x - bias) & above));
    }
  };

  float threshold_;
  float bias_;
};

}  // namespace

std::vector<std::string_view> ActivationTypes() {
  std::vector<std::string_view> types;
  for (const Definition& definition : kDefinitions) types.push_back(definition.type);
  return types;
}

std::optional<Activation> ActivationOf(std::string_view type, const Args& args) {
  const Definition* definition = FindDefinition(type);
  return definition != nullptr ? std::optional(Read(*definition, args)) : std::nullopt;
}

NamedActivation::NamedActivation(const Args& of, const std::string& role, std::string_view fallback)
    : type(of.String(role, fallback)) {
  const Definition* definition = FindDefinition(type);
  C2L_CHECK(definition != nullptr, "the activation ", Quoted(type), " is unknown");
  const std::string prefix = role + "_";
  function = Read(*definition, of, prefix);
  for (const auto& [name, value] : of) {
    if (name.starts_with(prefix)) args.Set(name.substr(prefix.size()), value);
  }
}

void RegisterActivation(Registry& registry) {
  for (const Definition& definition : kDefinitions) {
    Schema& schema =
        registry.Add<Activate>(std::string(definition.type), &definition).Elementwise().WidensHalves().JoinsChains();
    if (definition.defaults.kind == Kind::kCelu)
      schema.NeedsOpset(28, WithInputOf(kHalfTypes | TypeSet{DType::kFloat64}));
  }
  registry.Add<Gate>("GeGLU", FindDefinition("Gelu")).Inputs({"A", "B"}).Elementwise().WidensHalves().NeedsOpset(29);
  registry.Add<Gate>("SwiGLU", FindDefinition("Swish")).Inputs({"A", "B"}).Elementwise().WidensHalves().NeedsOpset(28);
  registry.Add<Shrink>("Shrink").Elementwise().WidensHalves();
  registry.Add<Clip>("Clip")
      .Inputs({"X", "min?", "max?"})
      .Elementwise()
      .WidensHalves()
      .Sizes(ShapedLike(0))
      .JoinsChains();
}

}  // namespace caffe2_lite
