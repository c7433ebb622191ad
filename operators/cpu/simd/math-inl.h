// Transcendental functions on vectors, good to a few units in the last place. A NaN stays a NaN. The polynomials are
// minimax fits of relative error.
#if defined(C2L_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_MATH_INL_H
#undef C2L_SIMD_MATH_INL_H
#else
#define C2L_SIMD_MATH_INL_H
#endif

#include <numbers>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
HWY_INLINE Vec Polynomial(Vec x, float c0, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return Splat(c0);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(c0));
  }
}

// exp(x) = scale * (1 + fraction), where scale is a power of two.
struct ExpParts {
  Vec scale;
  Vec fraction;
};

// Below this, exp(x) is not a normal float.
constexpr float kMinExpArgument = -87.3F;

// Adding 1.5 * 2^23 rounds to an integer n and leaves it in the low bits, here with the exponent's bias.
constexpr float kRoundingMagic = 0x1.8p23F + 127;

// 2^n, from such a sum.
HWY_INLINE Vec PowerOfTwo(Vec shifted) {
  return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
}

// For x in [kMinExpArgument, 89]. The scale overflows from 88.4 on. It is multiplied by 2^boost, which moves those
// limits.
HWY_INLINE ExpParts SplitExp(Vec x, float boost = 0) {
  const Vec magic = Splat(kRoundingMagic + boost);
  const Vec shifted = hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), magic);
  const Vec n = shifted - magic;
  // ln 2 in two parts, the first short enough that its product with n is exact.
  constexpr float kLn2High = 0x1.62e4p-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const Vec r = hn::NegMulAdd(n, Splat(kLn2Low), hn::NegMulAdd(n, Splat(kLn2High), x));
  const Vec tail = Polynomial(r, 0.499999982F, 0.166665436F, 0.0416671998F, 0.00836652375F, 0.0013882532F);
  return {PowerOfTwo(shifted), hn::MulAdd(tail, r * r, r)};
}

// For x <= 88. A result too small to be normal is zero, since such numbers slow down whatever reads them.
HWY_INLINE Vec ExpFlushed(Vec x) {
  const Vec low = Splat(kMinExpArgument);
  const ExpParts e = SplitExp(AtLeast(x, low));
  return hn::IfThenZeroElse(x < low, hn::MulAdd(e.scale, e.fraction, e.scale));
}

// 2^32 * exp(x), for x <= 0. It is normal wherever exp(x) is not rounded to zero, and is zero elsewhere.
HWY_INLINE Vec BoostedExp(Vec x) {
  const Vec low = Splat(-104);
  const ExpParts e = SplitExp(AtLeast(x, low), 32);
  return hn::IfThenZeroElse(x < low, hn::MulAdd(e.scale, e.fraction, e.scale));
}

// 2^(x - 1), for x <= 128, to 2e-7. It is exact at 0, and zero from -126 down.
HWY_INLINE Vec HalfExp2(Vec x) {
  const Vec power = AtLeast(x, Splat(-126));
  const Vec magic = Splat(kRoundingMagic - 1);
  const Vec shifted = power + magic;
  const Vec r = power - (shifted - magic);
  return PowerOfTwo(shifted) *
         Polynomial(r, 1.F, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151299F, 0.00132647273F);
}

// exp(x) - 1, for x in [kMinExpArgument, 88].
HWY_INLINE Vec Expm1(Vec x) {
  const ExpParts e = SplitExp(x);
  return hn::MulAdd(e.scale, e.fraction, e.scale - Splat(1));
}

// For any x. Squaring exp(x / 2) overflows and underflows where exp(x) does.
HWY_INLINE Vec Exp(Vec x) {
  const Vec root = ExpFlushed(AtMost(x * Splat(0.5F), Splat(88)));
  return root * root;
}

// 1 + exp(-x), for any x.
HWY_INLINE Vec SigmoidDivisor(Vec x) {
  const ExpParts e = SplitExp(Clip(hn::Neg(x), Splat(-30), Splat(89)));
  return hn::MulAdd(e.scale, Splat(1) + e.fraction, Splat(1));
}

HWY_INLINE Vec Sigmoid(Vec x) { return Splat(1) / SigmoidDivisor(x); }

HWY_INLINE Vec Tanh(Vec x) {
  const Vec a = AtMost(hn::Abs(x), Splat(10));
  const Vec e = Expm1(a + a);
  return hn::CopySign(e / (e + Splat(2)), x);
}

// erf(a) = 1 - exp(a * p(a)), where p fits ln(erfc(a)) / a on [0, 4]. Beyond 4 it rounds to 1.
HWY_INLINE Vec Erf(Vec x) {
  const Vec a = AtMost(hn::Abs(x), Splat(4));
  const Vec p = Polynomial(a, -1.12837921F, -0.636616491F, -0.102814446F, 0.0193218138F, -0.000205849135F,
                           -0.00125165338F, 0.000380968566F, -4.07036596e-05F);
  return hn::CopySign(Expm1(a * p), x);
}

// x * Phi(x). With a = |x|, Phi(-a) = 2^(a * p(a) - 1), where p is fitted for an absolute error of 1.5e-8 in the
// result. It falls without bound.
HWY_INLINE Vec Gelu(Vec x) {
  const Vec a = hn::Abs(x);
  const Vec p = Polynomial(a, -1.151106F, -0.459198236F, -0.0525337867F, 0.00712715881F, -0.000191960076F,
                           -0.000161175019F, 3.37102138e-05F, -2.33242781e-06F);
  const Vec tail = HalfExp2(a * p);
  return x * hn::IfThenElse(x < Splat(0), tail, Splat(1) - tail);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
