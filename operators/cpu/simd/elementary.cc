#include "operators/cpu/simd/elementary.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/elementary.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

namespace fn = elementary;

template <class T>
void Evaluate(Elementary function, const T* x, T* y, int64_t count) {
  using V = hn::Vec<hn::ScalableTag<T>>;
  const auto map = [=](const auto&... stages) HWY_ATTR { MapRows(x, y, count, 1, 0, stages...); };
  const auto reduce = [](V v) HWY_ATTR { return fn::Angle<V>::Of(v); };
  using enum Elementary;
  switch (function) {
    case kAcos: return map([](V v) HWY_ATTR { return fn::Acos(v); });
    case kAcosh: return map([](V v) HWY_ATTR { return fn::Acosh(v); });
    case kAsin: return map([](V v) HWY_ATTR { return fn::Asin(v); });
    case kAsinh: return map([](V v) HWY_ATTR { return fn::Asinh(v); });
    case kAtan: return map([](V v) HWY_ATTR { return fn::Atan(v); });
    case kAtanh: return map([](V v) HWY_ATTR { return fn::Atanh(v); });
    case kCeil: return map([](V v) HWY_ATTR { return hn::Ceil(v); });
    case kCos: return map(reduce, [](V v, fn::Angle<V> angle) HWY_ATTR { return fn::Wave<true>(v, angle); });
    case kCosh: return map([](V v) HWY_ATTR { return fn::Cosh(v); });
    case kExpm1: return map([](V v) HWY_ATTR { return fn::WholeExpm1(v); });
    case kFloor: return map([](V v) HWY_ATTR { return hn::Floor(v); });
    case kLog: return map([](V v) HWY_ATTR { return fn::Log(v); });
    case kLog1p: return map([](V v) HWY_ATTR { return fn::Log1p(v); });
    case kRound: return map([](V v) HWY_ATTR { return hn::Round(v); });
    case kSin: return map(reduce, [](V v, fn::Angle<V> angle) HWY_ATTR { return fn::Wave<false>(v, angle); });
    case kSinh: return map([](V v) HWY_ATTR { return fn::Sinh(v); });
    case kSqrt: return map([](V v) HWY_ATTR { return hn::Sqrt(v); });
    case kTan:
      if constexpr (std::is_same_v<T, float>) {
        return map([](V v) HWY_ATTR { return fn::InDoubles([](Doubles w) HWY_ATTR { return fn::Tan(w); }, v); });
      } else {
        std::transform(x, x + count, y, [](double v) { return std::tan(v); });
      }
  }
}

// The largest power that is quicker by multiplying than by a logarithm, with room to spare.
constexpr float kMaxWholeExponent = 64;

// Whatever overflows or underflows here is far beyond a float's range.
HWY_INLINE Doubles WholePower(Doubles x, int exponent) {
  Doubles power = exponent % 2 != 0 ? x : All<Doubles>(1);
  for (int rest = exponent / 2; rest != 0; rest /= 2) {
    x = x * x;
    if (rest % 2 != 0) power = power * x;
  }
  return exponent < 0 ? All<Doubles>(1) / power : power;
}

// Returns false unless the exponent has a shortcut.
bool RaiseQuickly(const float* x, float exponent, float* y, int64_t count) {
  const auto in_doubles = [=](const auto& function) HWY_ATTR {
    MapVectors(x, y, count, [&](Vec v) HWY_ATTR { return fn::InDoubles(function, v); });
  };
  // Unlike the square root, the power of -0 is 0, and that of -inf is inf.
  const auto root = [](Vec v) HWY_ATTR {
    return hn::Abs(hn::IfThenElse(v == Splat(-std::numeric_limits<float>::infinity()), v, hn::Sqrt(v)));
  };
  if (exponent == 2) {
    MapVectors(x, y, count, [](Vec v) HWY_ATTR { return v * v; });
  } else if (exponent == 3) {
    in_doubles([](Doubles v) HWY_ATTR { return v * v * v; });
  } else if (exponent == 0.5F) {
    MapVectors(x, y, count, root);
  } else if (exponent == -0.5F) {
    MapVectors(x, y, count, [=](Vec v) HWY_ATTR { return Splat(1) / root(v); });
  } else if (std::abs(exponent) <= kMaxWholeExponent && exponent == std::trunc(exponent)) {
    in_doubles([whole = static_cast<int>(exponent)](Doubles v) HWY_ATTR { return WholePower(v, whole); });
  } else {
    return false;
  }
  return true;
}

constexpr hn::Rebind<float, DoubleTag> kNarrow;
constexpr int64_t kCount = hn::MaxLanes(DoubleTag());

// Reads `count` floats that lie `step` apart, which is 0 or 1. It fills the last vector up with the last of them.
void Widen(const float* from, int64_t step, double* to, int64_t count) {
  int64_t i = 0;
  for (; i + kCount <= count; i += kCount) {
    WholeDoubles::Store(step != 0 ? hn::PromoteTo(DoubleTag(), hn::LoadU(kNarrow, from + i)) : All<Doubles>(*from),
                        to + i);
  }
  for (; i % kCount != 0 || i < count; ++i) to[i] = from[std::min(i, count - 1) * step];
}

}  // namespace

void EvaluateFloats(Elementary function, const float* x, float* y, int64_t count) { Evaluate(function, x, y, count); }

void EvaluateDoubles(Elementary function, const double* x, double* y, int64_t count) {
  Evaluate(function, x, y, count);
}

void Power(const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count) {
  if (count == 0 || (b_step == 0 && (a_step != 0 || count == 1) && RaiseQuickly(a, *b, y, count))) return;
  HWY_ALIGN double bases[kStageLength];
  HWY_ALIGN double exponents[kStageLength];
  HWY_ALIGN double results[kStageLength];
  HWY_ALIGN float powers[kStageLength];
  for (int64_t at = 0; at < count; at += kStageLength) {
    const int64_t length = std::min(kStageLength, count - at);
    Widen(a + at * a_step, a_step, bases, length);
    Widen(b + at * b_step, b_step, exponents, length);
    const auto load = [](const double* from) HWY_ATTR { return WholeDoubles::Load(from); };
    for (int64_t i = 0; i < length; i += kCount) {
      WholeDoubles::Store(fn::StartPow(load(bases + i), load(exponents + i)), results + i);
    }
    for (int64_t i = 0; i < length; i += kCount) {
      const Doubles power = fn::FinishPow(load(bases + i), load(exponents + i), load(results + i));
      hn::StoreU(hn::DemoteTo(kNarrow, power), kNarrow, powers + i);
    }
    std::copy_n(powers, length, y + at);
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(EvaluateFloats);
HWY_EXPORT(EvaluateDoubles);
HWY_EXPORT(Power);

void Evaluate(Elementary function, const float* x, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(EvaluateFloats)(function, x, y, count);
}

void Evaluate(Elementary function, const double* x, double* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(EvaluateDoubles)(function, x, y, count);
}

void Power(const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(Power)(a, a_step, b, b_step, y, count);
}

}  // namespace caffe2_lite::simd
#endif
