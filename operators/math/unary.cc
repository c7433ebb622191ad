// Functions of one element. The activations are in operators/nn.
#include <cmath>
#include <span>

#include "caffe2_lite/graph/type_rule.h"
#include "operators/common/conversion.h"
#include "operators/common/scalar.h"
#include "operators/common/small_float.h"
#include "operators/cpu/simd/elementary.h"
#include "operators/math/args.h"
#include "operators/math/elementwise.h"

namespace caffe2_lite {
namespace {

// Looks for some of the values that are no finite number.
template <bool kNaN, bool kNegativeInfinity, bool kPositiveInfinity>
struct Sought {
  template <class T>
  bool operator()(T x) const {
    if constexpr (kNaN) return std::isnan(x);
    if constexpr (kNegativeInfinity && kPositiveInfinity) return std::abs(x) == scalar::kHighest<T>;
    return (kNegativeInfinity && x == scalar::kLowest<T>) || (kPositiveInfinity && x == scalar::kHighest<T>);
  }
};

// IsNaN, or IsInf.
class Classify final : public ElementOperator {
 public:
  Classify(const Args& args, bool nan)
      : select_(nan ? kSelect<true, false, false> : SelectInfinities(IsInfArgs(args))) {}

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    Term x = inputs[0];
    if (const DType dtype = ctx.Input(0, FloatTypes::kSet | kFloat8Types).dtype; kFloat8Types.Contains(dtype)) {
      x = formula.Apply(Conversion(dtype, DType::kFloat32, ctx.tuned()), {x});
    }
    return formula.Apply(select_(formula.info(x).dtype, ctx.tuned()), {x});
  }

 private:
  template <bool... kWhich>
  static constexpr SelectFunction kSelect = SelectFrom<FloatTypes, Sought<kWhich...>, 1>;

  static SelectFunction SelectInfinities(const IsInfArgs& signs) {
    if (signs.negative) return signs.positive ? kSelect<false, true, true> : kSelect<false, true, false>;
    return signs.positive ? kSelect<false, false, true> : kSelect<false, false, false>;
  }

  SelectFunction select_;
};

// A zero and a NaN stay as they are.
struct Sign {
  template <class T>
  T operator()(T x) const {
    const T unless_positive = scalar::IsNegative(x) ? static_cast<T>(-1) : x;
    return x > 0 ? T{1} : unless_positive;
  }
};

template <Elementary kFunction, class Fn>
ElementFunction SelectElementary(DType input, bool tuned) {
  if (!tuned || !HasVectors()) return SelectLibraryCall<Fn>(input, tuned);
  const RowFn evaluate = FloatTypes::Dispatch(input, []<class T>() -> RowFn {
    return [](const Row& row) {
      simd::Evaluate(kFunction, static_cast<const T*>(row.in[0]), static_cast<T*>(row.out), row.count);
    };
  });
  return {input, evaluate, ElementFunction::kVectorPolynomial};
}

// `Fn` is the plain twin of the vector kernel.
template <Elementary kFunction, class Fn>
Schema& AddElementary(Registry& registry, const char* type, Fn /*stateless*/) {
  return AddElementwise(registry, type, FloatTypes::kSet, SelectElementary<kFunction, Fn>);
}

}  // namespace

void RegisterUnary(Registry& registry) {
  using enum Elementary;
  using SignedTypes = FloatTypes::With<int8_t, int16_t, int32_t, int64_t>;
  AddUnary<NumericTypes>(registry, "Abs", [](auto x) { return scalar::Abs(x); }).JoinsChains();
  AddUnary<SignedTypes>(registry, "Negative", [](auto x) { return scalar::Negate(x); }).JoinsChains();
  AddUnary<NumericTypes>(registry, "Sign", Sign());

  AddElementary<kFloor>(registry, "Floor", [](auto x) { return std::floor(x); });
  AddElementary<kCeil>(registry, "Ceil", [](auto x) { return std::ceil(x); });
  AddElementary<kRound>(registry, "Round", [](auto x) { return std::rint(x); });  // Ties go to even.

  AddUnary<FloatTypes>(registry, "Reciprocal", [](auto x) { return 1 / x; }).JoinsChains();
  AddElementary<kSqrt>(registry, "Sqrt", [](auto x) { return std::sqrt(x); }).JoinsChains();
  AddElementary<kLog>(registry, "Log", [](auto x) { return std::log(x); });
  AddElementary<kLog1p>(registry, "Log1p", [](auto x) { return std::log1p(x); }).NeedsOpset(29);
  AddElementary<kExpm1>(registry, "Expm1", [](auto x) { return std::expm1(x); }).NeedsOpset(29);
  AddElementary<kSin>(registry, "Sin", [](auto x) { return std::sin(x); });
  AddElementary<kCos>(registry, "Cos", [](auto x) { return std::cos(x); });
  AddElementary<kTan>(registry, "Tan", [](auto x) { return std::tan(x); });
  AddElementary<kAsin>(registry, "Asin", [](auto x) { return std::asin(x); });
  AddElementary<kAcos>(registry, "Acos", [](auto x) { return std::acos(x); });
  AddElementary<kAtan>(registry, "Atan", [](auto x) { return std::atan(x); });
  AddElementary<kSinh>(registry, "Sinh", [](auto x) { return std::sinh(x); });
  AddElementary<kCosh>(registry, "Cosh", [](auto x) { return std::cosh(x); });
  AddElementary<kAsinh>(registry, "Asinh", [](auto x) { return std::asinh(x); });
  AddElementary<kAcosh>(registry, "Acosh", [](auto x) { return std::acosh(x); });
  AddElementary<kAtanh>(registry, "Atanh", [](auto x) { return std::atanh(x); });

  registry.Add<Classify>("IsNaN", true).Elementwise().WidensHalves().Types(Gives(DType::kBool));
  registry.Add<Classify>("IsInf", false).Elementwise().WidensHalves().Types(Gives(DType::kBool));
}

}  // namespace caffe2_lite
