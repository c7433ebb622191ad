// Functions of one element. The activations are in operators/nn.
#include <algorithm>
#include <cmath>

#include "caffe2_lite/graph/type_rule.h"
#include "operators/common/scalar.h"
#include "operators/common/small_float.h"
#include "operators/math/args.h"
#include "operators/math/elementwise.h"

namespace caffe2_lite {
namespace {

// Which of the values that are no finite number to look for.
struct Sought {
  bool operator()(double x) const {
    return (nan && std::isnan(x)) || (std::isinf(x) && (x < 0 ? negative_infinity : positive_infinity));
  }

  bool nan = false;
  bool negative_infinity = false;
  bool positive_infinity = false;
};

// IsNaN, or IsInf.
class Classify final : public Operator {
 public:
  Classify(const Args& args, bool nan) {
    if (nan) {
      sought_.nan = true;
    } else {
      const IsInfArgs signs(args);
      sought_ = {false, signs.negative, signs.positive};
    }
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet | kFloat8Types);
    ctx.SetOutput(0, DType::kBool, x.shape);
    if (!kFloat8Types.Contains(x.dtype)) {
      return FloatTypes::Dispatch(x.dtype, [&]<class T>() { return Test<T>(x.size(), sought_); });
    }
    return Test<uint8_t>(x.size(),
                         [this, dtype = x.dtype](uint8_t bits) { return sought_(DecodeSmallFloat(dtype, bits)); });
  }

 private:
  template <class T, class Predicate>
  static Kernel Test(int64_t size, Predicate predicate) {
    return
        [=](const RunContext& run) { std::transform(run.In<T>(0), run.In<T>(0) + size, run.Out<bool>(0), predicate); };
  }

  Sought sought_;
};

}  // namespace

void RegisterUnary(Registry& registry) {
  using SignedTypes = FloatTypes::With<int8_t, int16_t, int32_t, int64_t>;
  AddUnary<NumericTypes>(registry, "Abs", [](auto x) { return scalar::Abs(x); }).JoinsChains();
  AddUnary<SignedTypes>(registry, "Negative", [](auto x) { return scalar::Negate(x); }).JoinsChains();
  AddUnary<NumericTypes>(registry, "Sign", [](auto x) { return x > 0 ? 1 : scalar::IsNegative(x) ? -1 : x; });

  AddUnary<FloatTypes>(registry, "Floor", [](auto x) { return std::floor(x); });
  AddUnary<FloatTypes>(registry, "Ceil", [](auto x) { return std::ceil(x); });
  AddUnary<FloatTypes>(registry, "Round", [](auto x) { return std::rint(x); });  // Ties go to even.

  AddUnary<FloatTypes>(registry, "Reciprocal", [](auto x) { return 1 / x; }).JoinsChains();
  AddUnary<FloatTypes>(registry, "Sqrt", [](auto x) { return std::sqrt(x); }).JoinsChains();
  AddUnary<FloatTypes>(registry, "Log", [](auto x) { return std::log(x); });
  AddUnary<FloatTypes>(registry, "Log1p", [](auto x) { return std::log1p(x); }).NeedsOpset(29);
  AddUnary<FloatTypes>(registry, "Expm1", [](auto x) { return std::expm1(x); }).NeedsOpset(29);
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

  registry.Add<Classify>("IsNaN", true).Elementwise().WidensHalves().Types(Gives(DType::kBool));
  registry.Add<Classify>("IsInf", false).Elementwise().WidensHalves().Types(Gives(DType::kBool));
}

}  // namespace caffe2_lite
