// Functions of one element. The activations are in operators/nn.
#include <cmath>

#include "operators/common/scalar.h"
#include "operators/math/elementwise.h"

namespace caffe2_lite {
namespace {

class IsInf final : public Operator {
 public:
  explicit IsInf(const Args& args)
      : select_(kSelect[args.Bool("detect_negative", true)][args.Bool("detect_positive", true)]) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return PrepareBroadcast(ctx, DType::kBool, select_(CommonInputType(ctx, FloatTypes::kSet)).row);
  }

 private:
  template <bool kNegative, bool kPositive>
  struct Detect {
    bool operator()(double x) const { return std::isinf(x) && (x < 0 ? kNegative : kPositive); }
  };

  static constexpr SelectFunction kSelect[2][2] = {
      {SelectFrom<FloatTypes, Detect<false, false>, 1>, SelectFrom<FloatTypes, Detect<false, true>, 1>},
      {SelectFrom<FloatTypes, Detect<true, false>, 1>, SelectFrom<FloatTypes, Detect<true, true>, 1>}};

  SelectFunction select_;
};

}  // namespace

void RegisterUnary(Registry& registry) {
  using SignedTypes = FloatTypes::With<int8_t, int16_t, int32_t, int64_t>;
  AddUnary<NumericTypes>(registry, "Abs", [](auto x) { return scalar::Abs(x); });
  AddUnary<SignedTypes>(registry, "Negative", [](auto x) { return scalar::Negate(x); });
  AddUnary<NumericTypes>(registry, "Sign", [](auto x) { return x > 0 ? 1 : scalar::IsNegative(x) ? -1 : x; });

  AddUnary<FloatTypes>(registry, "Floor", [](auto x) { return std::floor(x); });
  AddUnary<FloatTypes>(registry, "Ceil", [](auto x) { return std::ceil(x); });
  AddUnary<FloatTypes>(registry, "Round", [](auto x) { return std::rint(x); });  // Ties go to even.

  AddUnary<FloatTypes>(registry, "Reciprocal", [](auto x) { return 1 / x; });
  AddUnary<FloatTypes>(registry, "Sqrt", [](auto x) { return std::sqrt(x); });
  AddUnary<FloatTypes>(registry, "Log", [](auto x) { return std::log(x); });
  AddUnary<FloatTypes>(registry, "Sin", [](auto x) { return std::sin(x); });
  AddUnary<FloatTypes>(registry, "Cos", [](auto x) { return std::cos(x); });
  AddUnary<FloatTypes>(registry, "Tan", [](auto x) { return std::tan(x); });
  AddUnary<FloatTypes>(registry, "Asin", [](auto x) { return std::asin(x); });
  AddUnary<FloatTypes>(registry, "Acos", [](auto x) { return std::acos(x); });
  AddUnary<FloatTypes>(registry, "Atan", [](auto x) { return std::atan(x); });
  AddUnary<FloatTypes>(registry, "Sinh", [](auto x) { return std::sinh(x); });
  AddUnary<FloatTypes>(registry, "Cosh", [](auto x) { return std::cosh(x); });
  AddUnary<FloatTypes>(registry, "Asinh", [](auto x) { return std::asinh(x); });
  AddUnary<FloatTypes>(registry, "Acosh", [](auto x) { return std::acosh(x); });
  AddUnary<FloatTypes>(registry, "Atanh", [](auto x) { return std::atanh(x); });

  AddUnary<FloatTypes>(registry, "IsNaN", [](auto x) { return std::isnan(x); });
  registry.Add<IsInf>("IsInf").Elementwise().WidensHalves();
}

}  // namespace caffe2_lite
