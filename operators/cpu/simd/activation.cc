#include "operators/cpu/simd/activation.h"

#include <algorithm>
#include <utility>

#include "operators/cpu/simd/double_activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/activation.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// With e = exp(v) and n = e * (e + 2), tanh(log(1 + e)) = n / (n + 2), which rounds to 1 from v = 20 on. Where e is
// small it is computed as e less a correction, whose roundings count for less.
template <class V>
HWY_INLINE V Mish(V v) {
  const V e = Exp(AtMost(v, All<V>(20)));
  const V n = hn::MulAdd(e, e, e + e);
  const auto is_small = v < All<V>(-0.75);
  const V part = v * (hn::IfThenElse(is_small, e * hn::MulAdd(e, e, e), n) / (n + All<V>(2)));
  return hn::IfThenElse(is_small, hn::MulSub(v, e, part), part);
}

// `usual`, or v * exp(x) where exp(x) alone would be about to lose digits to underflow.
template <class V>
HWY_INLINE V WithTail(V usual, V v, V x) {
  const V begin = All<V>(-80, -700);
  if (HWY_LIKELY(hn::AllFalse(hn::DFromV<V>(), x < begin))) return usual;
  const V end = All<V>(-115, -760);
  const auto [scale, r] = ReduceExp(Clip(x, end, begin), All<V>(kBiasedRounder<V> + 100));
  const V boosted = hn::IfThenZeroElse(x < end, hn::MulAdd(scale, ReducedExpm1(r), scale));
  return hn::IfThenElse(x < begin, v * boosted * All<V>(0x1p-100), usual);
}

// Calls `map` with the activation as a function of a vector, in one stage or two. Returns false if it has none.
template <class V, class Map>
HWY_INLINE bool WithVectorFunction(const Activation& activation, const Map& map) {
  const V alpha = All<V>(activation.alpha);
  const V beta = All<V>(activation.beta);
  const V zero = All<V>(0);
  const V one = All<V>(1);
  const auto elu = [=](V v, V exponent) HWY_ATTR { return hn::IfThenElse(v < zero, alpha * Expm1(exponent), v); };

  using enum Activation::Kind;
  switch (activation.kind) {
    case kAffine: return map([=](V v) HWY_ATTR { return hn::MulAdd(alpha, v, beta); });
    case kCelu: return activation.alpha > 0 && map([=](V v) HWY_ATTR { return elu(v, v / alpha); });
    case kClip: return map([=](V v) HWY_ATTR { return Clip(v, alpha, beta); });
    case kElu: return map([=](V v) HWY_ATTR { return elu(v, v); });
    case kErf:
      if constexpr (kIsSingle<V>)
        return map([](V v) HWY_ATTR { return StartErf(v); }, [](V v, V m) HWY_ATTR { return FinishErf(v, m); });
      return false;
    case kExp: return map([](V v) HWY_ATTR { return Exp(v); });
    case kGelu:
      if constexpr (kIsSingle<V>)
        return map([](V v) HWY_ATTR { return StartGelu(v); }, [](V v, V m) HWY_ATTR { return FinishGelu(v, m); });
      return false;
    case kGeluTanh:
      return map([](V v) HWY_ATTR {
        constexpr double kLinear = 2 * Activation::kSqrt2OverPi;
        return v / SigmoidDivisor(v * Polynomial(v * v, kLinear, kLinear * Activation::kGeluCubic));
      });
    case kHardSigmoid: return map([=](V v) HWY_ATTR { return Clip(hn::MulAdd(alpha, v, beta), zero, one); });
    case kHardSwish:
      return map([=](V v) HWY_ATTR { return v * AtMost(AtLeast(v + All<V>(3), zero) * All<V>(1. / 6), one); });
    case kLeakyRelu: return map([=](V v) HWY_ATTR { return hn::IfThenElse(v < zero, alpha * v, v); });
    case kMish: return map([](V v) HWY_ATTR { return WithTail(Mish(v), v, v); });
    case kScaledTanh: return map([=](V v) HWY_ATTR { return alpha * Tanh(beta * v); });
    case kSelu: return map([=](V v) HWY_ATTR { return beta * elu(v, v); });
    case kSigmoid:
      return map([](V v) HWY_ATTR { return StartSigmoid(v); },
                 [](V, ExpRatio<V> e) HWY_ATTR { return FinishSigmoid(e); });
    case kSoftplus:
      return map([](V v) HWY_ATTR { return Exp(hn::Neg(hn::Abs(v))); },
                 [=](V v, V e) HWY_ATTR { return AtLeast(v, zero) + elementary::SmallLog1p(e); });
    case kSoftsign: return map([=](V v) HWY_ATTR { return v / (one + hn::Abs(v)); });
    case kSwish: return map([=](V v) HWY_ATTR { return WithTail(v / SigmoidDivisor(alpha * v), v, alpha * v); });
    case kTanh:
      return map([](V v) HWY_ATTR { return StartTanh(v); }, [](V, ExpRatio<V> e) HWY_ATTR { return FinishTanh(e); });
    case kThresholdedRelu: return map([=](V v) HWY_ATTR { return hn::IfThenElseZero(v > alpha, v); });
    case kNone: break;
  }
  return false;
}

template <class T>
HWY_INLINE void ActivateRows(const Activation& activation, const T* x, T* y, int64_t cols, int64_t rows,
                             int64_t stride) {
  const auto map = [=](const auto&... stages) HWY_ATTR {
    MapRows(x, y, cols, rows, stride, stages...);
    return true;
  };
  if (WithVectorFunction<hn::Vec<hn::ScalableTag<T>>>(activation, map)) return;
  for (int64_t row = 0; row < rows; ++row) {
    std::transform(x + row * stride, x + row * stride + cols, y + row * stride, activation);
  }
}

}  // namespace

void Activate(const Activation& activation, const float* x, float* y, int64_t cols, int64_t rows, int64_t stride) {
  if (stride == cols) cols *= std::exchange(rows, 1);
  ActivateRows(activation, x, y, cols, rows, stride);
}

void ActivateDoubles(const Activation& activation, const double* x, double* y, int64_t count) {
  ActivateRows(activation, x, y, count, 1, 0);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Activate);
HWY_EXPORT(ActivateDoubles);

void Activate(const Activation& activation, const float* x, float* y, int64_t cols, int64_t rows, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(Activate)(activation, x, y, cols, rows, stride);
}

void ActivateDoubles(const Activation& activation, const double* x, double* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(ActivateDoubles)(activation, x, y, count);
}

}  // namespace caffe2_lite::simd
#endif
