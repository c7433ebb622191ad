// The exponential function and its kin on vectors. Unless it says otherwise, each is within 3 units in the last place
// (ULP), and a NaN stays a NaN. The polynomials are minimax fits of relative error.
#if defined(C2L_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_MATH_INL_H
#undef C2L_SIMD_MATH_INL_H
#else
#define C2L_SIMD_MATH_INL_H
#endif

#include <numbers>

#include "operators/cpu/simd/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// c0 + c1 x + c2 x^2 + ...
template <class V, class... Rest>
HWY_INLINE V Polynomial(V x, double c0, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return All<V>(c0);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, All<V>(c0));
  }
}

// exp(x) = scale * (1 + fraction), where scale is a power of two.
template <class V>
struct ExpParts {
  V scale;
  V fraction;
};

// Below this, exp(x) is not a normal float.
constexpr float kMinExpArgument = -87.3F;

// Adding this rounds to an integer n and leaves it in the low bits.
template <class V>
constexpr double kRounder = kIsSingle<V> ? 0x1.8p23 : 0x1.8p52;
// The same, with the exponent's bias added to n.
template <class V>
constexpr double kBiasedRounder = kRounder<V> + (LaneLimits<V>::max_exponent - 1);

// 2^n, from such a sum.
template <class V>
HWY_INLINE V PowerOfTwo(V shifted) {
  return FromBits<V>(hn::ShiftLeft<kFractionBits<V>>(BitsOf(shifted)));
}

// exp(x) = scale * exp(r), where |r| is at most ln(2) / 2.
template <class V>
struct ReducedExp {
  V scale;
  V r;
};

// `rounder` is kBiasedRounder plus a whole number k, and the scale is then 2^k times as large.
template <class V>
HWY_INLINE ReducedExp<V> ReduceExp(V x, V rounder) {
  const V shifted = hn::MulAdd(x, All<V>(std::numbers::log2e), rounder);
  const V n = shifted - rounder;
  // ln 2 in two parts, the first short enough that its product with n is exact.
  const V r = hn::NegMulAdd(n, All<V>(std::numbers::ln2 - 0x1.62e4p-1, 1.9082149292705877e-10),
                            hn::NegMulAdd(n, All<V>(0x1.62e4p-1, 0x1.62e42feep-1), x));
  return {PowerOfTwo(shifted), r};
}

template <class V>
HWY_INLINE V ReducedExpm1(V r) {
  const V tail = kIsSingle<V> ? Polynomial(r, 0.499999982F, 0.166665436F, 0.0416671998F, 0.00836652375F, 0.0013882532F)
                              : Polynomial(r, 0.5, 0.16666666666666677, 0.0416666666666666, 0.00833333333332146,
                                           0.001388888888892843, 0.00019841269886493123, 2.4801587227176362e-05,
                                           2.755724388194168e-06, 2.7557362414757415e-07, 2.510914080532339e-08,
                                           2.0886404884964266e-09);
  return hn::MulAdd(tail, r * r, r);
}

// With floats, for x in [kMinExpArgument, 89]. The scale overflows from 88.4 on.
template <class V>
HWY_INLINE ExpParts<V> SplitExp(V x) {
  const auto [scale, r] = ReduceExp(x, All<V>(kBiasedRounder<V>));
  return {scale, ReducedExpm1(r)};
}

// For x <= 88. A result too small to be normal is zero, since such numbers slow down whatever reads them.
HWY_INLINE Vec ExpFlushed(Vec x) {
  const Vec low = Splat(kMinExpArgument);
  const ExpParts e = SplitExp(AtLeast(x, low));
  return hn::IfThenZeroElse(x < low, hn::MulAdd(e.scale, e.fraction, e.scale));
}

// 2^(x - 1), for x <= 128, to 2e-7. It is exact at 0, and zero from -126 down.
HWY_INLINE Vec HalfExp2(Vec x) {
  const Vec power = AtLeast(x, Splat(-126));
  const Vec magic = Splat(kBiasedRounder<Vec> - 1);
  const Vec shifted = power + magic;
  const Vec r = power - (shifted - magic);
  return PowerOfTwo(shifted) *
         Polynomial(r, 1.F, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151299F, 0.00132647273F);
}

// exp(x) - 1, for x up to 88, or up to 709 with doubles.
template <class V>
HWY_INLINE V Expm1(V x) {
  const ExpParts e = SplitExp(AtLeast(x, All<V>(-40)));
  return hn::MulAdd(e.scale, e.fraction, e.scale - All<V>(1));
}

// Exp where the scale may be out of range: it is computed 2^64 times nearer to 1.
template <class V>
HWY_INLINE V ExtremeExp(V x) {
  const V low = All<V>(-104, -746);
  const auto is_small = x < All<V>(0);
  const V rounder = hn::IfThenElse(is_small, All<V>(kBiasedRounder<V> + 64), All<V>(kBiasedRounder<V> - 64));
  const auto [scale, r] = ReduceExp(Clip(x, low, All<V>(89, 710)), rounder);
  // A product that underflows is slow, and masks make -inf common.
  const V factor = hn::IfThenZeroElse(x < low, hn::IfThenElse(is_small, All<V>(0x1p-64), All<V>(0x1p64)));
  return hn::MulAdd(scale, ReducedExpm1(r), scale) * factor;
}

// For any x. Both ways give the same bits where both apply.
template <class V>
HWY_INLINE V Exp(V x) {
  if (HWY_UNLIKELY(!hn::AllFalse(hn::DFromV<V>(), hn::Abs(x) > All<V>(87, 708)))) return ExtremeExp(x);
  const ExpParts e = SplitExp(x);
  return hn::MulAdd(e.scale, e.fraction, e.scale);
}

// 1 + exp(-x), for any x.
template <class V>
HWY_INLINE V SigmoidDivisor(V x) {
  const ExpParts e = SplitExp(Clip(hn::Neg(x), All<V>(-40), All<V>(89, 710)));
  return hn::MulAdd(e.scale, All<V>(1) + e.fraction, All<V>(1));
}

// The functions from here on come in two stages, for MapRows: FinishF takes what StartF gives.

// An exponential as power * (1 + tanh) / (1 - tanh). That division merges with the one that tanh and the sigmoid need.
template <class V>
struct ExpRatio {
  V power;
  V tanh;
};

// tanh(k r), where k is a power of two and |k r| is at most ln(2) / 4.
template <class V>
HWY_INLINE V ReducedTanh(V r, double k = 1) {
  if constexpr (kIsSingle<V>) {
    return r * Polynomial(r * r, k, -0.33331272F * k * k * k, 0.13110562F * k * k * k * k * k);
  } else {
    const V x = r * All<V>(k);
    return x * Polynomial(x * x, 1, -0.33333333333332454, 0.13333333332771302, -0.05396825276439253,
                          0.02186936958445833, -0.008857275132391231, 0.003444460190690798);
  }
}

// Of exp(2 x). Beyond the bounds, tanh rounds to 1 or -1.
template <class V>
HWY_INLINE ExpRatio<V> StartTanh(V x) {
  const V clipped = Clip(x, All<V>(-10, -20), All<V>(10, 20));
  const V rounder = All<V>(kBiasedRounder<V>);
  const V shifted = hn::MulAdd(clipped, All<V>(2 * std::numbers::log2e), rounder);
  return {PowerOfTwo(shifted), ReducedTanh(hn::NegMulAdd(shifted - rounder, All<V>(std::numbers::ln2 / 2), clipped))};
}

// The signs are so that -0 gives -0.
template <class V>
HWY_INLINE V FinishTanh(ExpRatio<V> e) {
  const V difference = All<V>(1) - e.power;
  const V sum = All<V>(1) + e.power;
  return hn::MulSub(sum, e.tanh, difference) / hn::NegMulAdd(difference, e.tanh, sum);
}

template <class V>
HWY_INLINE V Tanh(V x) {
  return FinishTanh(StartTanh(x));
}

// Of exp(-x) / 2^64, which stays finite until the sigmoid rounds to 0.
template <class V>
HWY_INLINE ExpRatio<V> StartSigmoid(V x) {
  const auto [scale, r] =
      ReduceExp(Clip(hn::Neg(x), All<V>(-20, -40), All<V>(104, 746)), All<V>(kBiasedRounder<V> - 64));
  return {scale, ReducedTanh(r, 0.5)};
}

template <class V>
HWY_INLINE V FinishSigmoid(ExpRatio<V> e) {
  const V one = All<V>(0x1p-64);
  const V below = hn::NegMulAdd(one, e.tanh, one);
  return below / (below + hn::MulAdd(e.power, e.tanh, e.power));
}

HWY_INLINE Vec Sigmoid(Vec x) { return FinishSigmoid(StartSigmoid(x)); }

// ln(erfc(a)) = a * p(a) - a, for a = |x| in [0, 4]. Beyond 4, erf rounds to 1.
HWY_INLINE Vec StartErf(Vec x) {
  const Vec a = AtMost(hn::Abs(x), Splat(4));
  return hn::MulSub(a,
                    Polynomial(a, -0.12837921F, -0.63661635F, -0.10281569F, 0.01932603F, -0.00021262355F,
                               -0.0012461678F, 0.00037881586F, -4.0379728e-05F),
                    a);
}

HWY_INLINE Vec FinishErf(Vec x, Vec logarithm) {
  const ExpParts e = SplitExp(logarithm);
  return hn::CopySign(hn::MulAdd(e.scale, e.fraction, e.scale - Splat(1)), x);
}

// GELU is x * Phi(x). With a = |x|, Phi(-a) = 2^(a * p(a) - 1), where p is fitted for an absolute error of 1.5e-8 in
// the result. It falls without bound.
HWY_INLINE Vec StartGelu(Vec x) {
  const Vec a = hn::Abs(x);
  return a * Polynomial(a, -1.151106F, -0.459198236F, -0.0525337867F, 0.00712715881F, -0.000191960076F,
                        -0.000161175019F, 3.37102138e-05F, -2.33242781e-06F);
}

HWY_INLINE Vec FinishGelu(Vec x, Vec power) {
  const Vec tail = HalfExp2(power);
  return x * hn::IfThenElse(x < Splat(0), tail, Splat(1) - tail);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
