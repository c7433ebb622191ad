#include <array>
#include <cmath>
#include <concepts>
#include <optional>
#include <span>

#include "caffe2_lite/operator/registry.h"
#include "operators/common/arithmetic.h"
#include "operators/common/converter.h"
#include "operators/common/formula.h"
#include "operators/common/scalar.h"
#include "operators/common/vector_row.h"
#include "operators/cpu/simd/elementary.h"

namespace caffe2_lite {
namespace {

// Exact, and wraps like Mul. A negative exponent gives the truncated reciprocal.
template <class Base, class Exponent>
Base IntegerPower(Base base, Exponent exponent) {
  if (scalar::IsNegative(exponent)) {
    if (scalar::CheckedDivisor(base) == -1) return exponent % 2 == 0 ? 1 : -1;
    return base == 1 ? 1 : 0;
  }
  Base result = 1;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result = scalar::Mul()(result, base);
    base = scalar::Mul()(base, base);
  }
  return result;
}

struct Power {
  template <class Base, class Exponent>
  Base operator()(Base base, Exponent exponent) const {
    if constexpr (std::integral<Base> && std::integral<Exponent>) {
      return IntegerPower(base, exponent);
    } else {
      // Normalisations square and GELU cubes, and multiplying is several times quicker than std::pow.
      const auto wide = static_cast<double>(base);
      if (exponent == 2) return scalar::Convert<Base>(wide * wide);
      if (exponent == 3 && std::same_as<Base, float>) return scalar::Convert<Base>(wide * wide * wide);
      return scalar::Convert<Base>(std::pow(base, exponent));
    }
  }
};

void PowerOfFloats(const Row& row) {
  simd::Power(static_cast<const float*>(row.in[0]), row.step[0], static_cast<const float*>(row.in[1]), row.step[1],
              static_cast<float*>(row.out), row.count);
}

// The exponent, if it is one number that is known by now and that a float holds exactly.
std::optional<float> KnownExponent(const PrepareContext& ctx) {
  const Tensor* const exponent = ctx.operand(1).value;
  if (exponent == nullptr || exponent->size() != 1) return {};
  double value = 0;
  Converter(exponent->dtype(), DType::kFloat64)(exponent->raw_data(), &value, 1, /*threads=*/1);
  constexpr double kLargestExactInteger = 0x1p24;
  if (!(std::abs(value) <= kLargestExactInteger) || static_cast<float>(value) != value) return {};
  return static_cast<float>(value);
}

// The result has the type of X, whatever that of the exponent.
class Pow final : public ElementOperator {
 public:
  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    using BaseTypes = FloatTypes::With<int32_t, int64_t>;
    const DType base = ctx.Input(0, BaseTypes::kSet).dtype;
    const DType exponent = ctx.Input(1, NumericTypes::kSet).dtype;
    const std::optional<float> known = ctx.tuned() ? KnownExponent(ctx) : std::nullopt;
    // An integer saturates under an exponent that is a float, where Mul would wrap. A cube of floats is rounded once.
    const bool multiplies = FloatTypes::kSet.Contains(base) || IntegerTypes::kSet.Contains(exponent);
    if (multiplies && (known == 2 || (known == 3 && base != DType::kFloat32))) {
      const ElementFunction multiply = ArithmeticFunction(Arithmetic::kMul, base, /*tuned=*/true);
      const Term x = inputs[0];
      const Term square =
          formula.Apply(multiply, std::array{x, x}, BroadcastShapes(ctx.Input(0).shape, ctx.Input(1).shape));
      return known == 2 ? square : formula.Apply(multiply, {square, x});
    }
    if (ctx.tuned() && base == DType::kFloat32 && HasVectors()) {
      if (exponent == base) return formula.Apply({base, PowerOfFloats, ElementFunction::kScalarStep}, inputs);
      if (known) {
        const auto raise = [by = *known](const Row& row) {
          PowerOfFloats({{row.in[0], &by}, {1, 0}, row.out, row.count});
        };
        return formula.Apply({base, raise, ElementFunction::kScalarStep}, inputs);
      }
    }
    const RowFn row = BaseTypes::Dispatch(base, [&]<class B>() {
      return NumericTypes::Dispatch(exponent, []<class E>() -> RowFn { return MapRow<Power, B, B, E>; });
    });
    return formula.Apply({base, row, ElementFunction::kLibraryCall}, inputs);
  }
};

}  // namespace

void RegisterPow(Registry& registry) {
  registry.Add<Pow>("Pow").Inputs({"X", "exponent"}).Elementwise().WidensHalves().JoinsChains();
}

}  // namespace caffe2_lite
