#include <cmath>
#include <concepts>

#include "caffe2_lite/operator/registry.h"
#include "operators/common/broadcast.h"
#include "operators/common/scalar.h"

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

// The result has the type of X, whatever that of the exponent.
class Pow final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    using BaseTypes = FloatTypes::With<int32_t, int64_t>;
    const DType base = ctx.Input(0, BaseTypes::kSet).dtype;
    const DType exponent = ctx.Input(1, NumericTypes::kSet).dtype;
    const RowFn row = BaseTypes::Dispatch(base, [&]<class B>() {
      return NumericTypes::Dispatch(exponent, []<class E>() -> RowFn { return MapRow<Power, B, B, E>; });
    });
    return PrepareBroadcast(ctx, base, row);
  }
};

}  // namespace

void RegisterPow(Registry& registry) {
  registry.Add<Pow>("Pow").Inputs({"X", "exponent"}).Elementwise().WidensHalves().JoinsChains();
}

}  // namespace caffe2_lite
