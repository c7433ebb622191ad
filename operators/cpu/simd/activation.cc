#include "operators/cpu/simd/activation.h"

#include <algorithm>

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/activation.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

void Activate(const Activation& activation, const float* x, float* y, int64_t cols, int64_t rows, int64_t stride) {
  if (stride == cols) cols *= std::exchange(rows, 1);
  const auto map = [=](const auto& function) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      const float* from = x + row * stride;
      float* to = y + row * stride;
      ForEachVector(cols, [&](int64_t i, auto lanes) HWY_ATTR { lanes.Store(function(lanes.Load(from + i)), to + i); });
    }
  };
  const Vec alpha = Splat(activation.alpha);
  const Vec beta = Splat(activation.beta);
  const Vec zero = Splat(0);
  const Vec half = Splat(0.5F);
  const Vec one = Splat(1);
  const auto elu = [=](Vec v, Vec exponent) HWY_ATTR {
    return hn::IfThenElse(v < zero, alpha * Expm1(Clip(exponent, Splat(kMinExpArgument), zero)), v);
  };

  using enum Activation::Kind;
  switch (activation.kind) {
    case kAffine: return map([=](Vec v) HWY_ATTR { return hn::MulAdd(alpha, v, beta); });
    case kCelu:
      if (activation.alpha <= 0) break;
      return map([=](Vec v) HWY_ATTR { return elu(v, v / alpha); });
    case kClip: return map([=](Vec v) HWY_ATTR { return Clip(v, alpha, beta); });
    case kElu: return map([=](Vec v) HWY_ATTR { return elu(v, v); });
    case kErf: return map([](Vec v) HWY_ATTR { return Erf(v); });
    case kExp: return map([](Vec v) HWY_ATTR { return Exp(v); });
    case kGelu: return map([](Vec v) HWY_ATTR { return Gelu(v); });
    case kGeluTanh:
      return map([](Vec v) HWY_ATTR {
        constexpr double kLinear = 2 * Activation::kSqrt2OverPi;
        return v / SigmoidDivisor(v * Polynomial(v * v, kLinear, kLinear * Activation::kGeluCubic));
      });
    case kHardSigmoid: return map([=](Vec v) HWY_ATTR { return Clip(hn::MulAdd(alpha, v, beta), zero, one); });
    case kHardSwish:
      return map([=](Vec v) HWY_ATTR { return v * Clip(hn::MulAdd(v, Splat(1.F / 6), half), zero, one); });
    case kLeakyRelu: return map([=](Vec v) HWY_ATTR { return hn::IfThenElse(v < zero, alpha * v, v); });
    case kMish:
      // With e = exp(v), tanh(log(1 + e)) = n / (n + 2) where n = e * (e + 2). From v = 20 on that rounds to 1.
      return map([](Vec v) HWY_ATTR {
        const Vec e = ExpFlushed(AtMost(v, Splat(20)));
        const Vec n = e * (e + Splat(2));
        return v * (n / (n + Splat(2)));
      });
    case kScaledTanh: return map([=](Vec v) HWY_ATTR { return alpha * Tanh(beta * v); });
    case kSelu: return map([=](Vec v) HWY_ATTR { return beta * elu(v, v); });
    case kSigmoid: return map([](Vec v) HWY_ATTR { return Sigmoid(v); });
    case kSoftsign: return map([=](Vec v) HWY_ATTR { return v / (one + hn::Abs(v)); });
    case kSwish: return map([=](Vec v) HWY_ATTR { return v / SigmoidDivisor(alpha * v); });
    case kTanh: return map([](Vec v) HWY_ATTR { return Tanh(v); });
    case kThresholdedRelu: return map([=](Vec v) HWY_ATTR { return hn::IfThenElseZero(v > alpha, v); });
    case kNone:
    case kSoftplus: break;
  }
  for (int64_t row = 0; row < rows; ++row) {
    std::transform(x + row * stride, x + row * stride + cols, y + row * stride, activation);
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Activate);

void Activate(const Activation& activation, const float* x, float* y, int64_t cols, int64_t rows, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(Activate)(activation, x, y, cols, rows, stride);
}

}  // namespace caffe2_lite::simd
#endif
