// Logarithms, powers, and the circular and hyperbolic functions with their inverses, on vectors of float or of double.
// With fused multiply-adds, each is within 3 ULP for every argument. No lane's result depends on another lane.
#if defined(C2L_SIMD_ELEMENTARY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_ELEMENTARY_INL_H
#undef C2L_SIMD_ELEMENTARY_INL_H
#else
#define C2L_SIMD_ELEMENTARY_INL_H
#endif

#include <cmath>
#include <cstdint>
#include <numbers>

#include "operators/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE::elementary {

template <class V>
HWY_INLINE bool AnyAbove(V x, V limit) {
  return HWY_UNLIKELY(!hn::AllFalse(hn::DFromV<V>(), x > limit));
}

// `y`, but with the C library's `function` of x in the lanes where |x| is above the limit.
template <class V>
HWY_NOINLINE V ExactlyAbove(V limit, double (*function)(double), V x, V y) {
  using T = hn::TFromV<V>;
  constexpr hn::DFromV<V> kTag;
  T arguments[hn::MaxLanes(kTag)];
  T results[hn::MaxLanes(kTag)];
  hn::StoreU(x, kTag, arguments);
  hn::StoreU(y, kTag, results);
  for (size_t i = 0; i < hn::MaxLanes(kTag); ++i) {
    if (std::abs(arguments[i]) > hn::GetLane(limit)) results[i] = static_cast<T>(function(arguments[i]));
  }
  return hn::LoadU(kTag, results);
}

// `y` is the function's value wherever |x| is within the limit. This completes it.
template <class V>
HWY_INLINE V Completed(V limit, double (*function)(double), V x, V y) {
  return AnyAbove(hn::Abs(x), limit) ? ExactlyAbove(limit, function, x, y) : y;
}

// Computes a function of floats in double precision, and rounds once.
template <class Function, class... Vecs>
HWY_INLINE Vec InDoubles(const Function& function, Vecs... x) {
#if HWY_TARGET == HWY_SCALAR
  return hn::DemoteTo(Tag(), function(hn::PromoteTo(DoubleTag(), x)...));
#else
  constexpr hn::Half<Tag> kHalf;
  const Doubles lower = function(hn::PromoteTo(DoubleTag(), hn::LowerHalf(kHalf, x))...);
  const Doubles upper = function(hn::PromoteTo(DoubleTag(), hn::UpperHalf(kHalf, x))...);
  return hn::Combine(Tag(), hn::DemoteTo(kHalf, upper), hn::DemoteTo(kHalf, lower));
#endif
}

// For 1 + f between sqrt(1/2) and sqrt(2).
template <class V>
HWY_INLINE V ReducedLog1p(V f) {
  // log(1 + f) = 2 atanh(s) = 2 s + s z tail, and 2 s = f - s f.
  const V s = f / (f + All<V>(2));
  const V z = s * s;
  const V tail = kIsSingle<V>
                     ? Polynomial(z, 0.66666776F, 0.39977583F, 0.29870805F)
                     : Polynomial(z, 0.6666666666666736, 0.39999999999405456, 0.28571428744072486, 0.22222198424701148,
                                  0.1818357114887626, 0.15313893025106604, 0.14797393860001062);
  return hn::NegMulAdd(s, hn::NegMulAdd(z, tail, f), f);
}

// log(x / 2^k), for an x that is positive, finite and normal.
template <class V>
HWY_INLINE V NormalLog(V x, V k) {
  // x = 2^n (1 + f).
  const V one = All<V>(1);
  const auto exponent =
      hn::ShiftRight<kFractionBits<V>>(BitsOf(x) + BitsOf(one) - BitsOf(All<V>(std::numbers::sqrt2 / 2)));
  const V f = FromBits<V>(BitsOf(x) + BitsOf(one) - hn::ShiftLeft<kFractionBits<V>>(exponent)) - one;
  const V n = FromBits<V>(exponent + BitsOf(All<V>(kRounder<V>))) - (All<V>(kBiasedRounder<V>) + k);
  return hn::MulAdd(n, All<V>(std::numbers::ln2), ReducedLog1p(f));
}

template <class V>
HWY_INLINE V Log(V x) {
  const V zero = All<V>(0);
  const V infinity = All<V>(LaneLimits<V>::infinity());
  const auto is_large_enough = x >= All<V>(LaneLimits<V>::min());
  if (HWY_LIKELY(hn::AllTrue(hn::DFromV<V>(), hn::And(is_large_enough, x < infinity)))) return NormalLog(x, zero);
  const V y = NormalLog(hn::IfThenElse(is_large_enough, x, x * All<V>(0x1p64)),
                        hn::IfThenZeroElse(is_large_enough, All<V>(64)));
  const V unless_positive = hn::IfThenElse(x == zero, hn::Neg(infinity), All<V>(LaneLimits<V>::quiet_NaN()));
  return hn::IfThenElse(x > zero, hn::IfThenElse(x < infinity, y, x), unless_positive);
}

// The logarithm of the rounded 1 + x, corrected to first order for that rounding.
template <class V>
HWY_INLINE V Log1p(V x) {
  const V u = x + All<V>(1);
  const V correction = (x - (u - All<V>(1))) / u;
  return hn::CopySign(Log(u) + hn::IfThenZeroElse(hn::IsNaN(correction), correction), x);
}

// The same for x in [0, 1]. From sqrt(2) - 1 on, 1 + x is halved.
template <class V>
HWY_INLINE V SmallLog1p(V x) {
  const auto is_large = x > All<V>(std::numbers::sqrt2 - 1);
  const V f = hn::IfThenElse(is_large, hn::MulSub(x, All<V>(0.5), All<V>(0.5)), x);
  return hn::IfThenElseZero(is_large, All<V>(std::numbers::ln2)) + ReducedLog1p(f);
}

// For any x, unlike Expm1.
template <class V>
HWY_INLINE V WholeExpm1(V x) {
  const V limit = All<V>(88, 709);
  const V y = hn::CopySign(Expm1(x), x);
  return AnyAbove(x, limit) ? hn::IfThenElse(x > limit, Exp(x), y) : y;
}

// |x| = n pi / 2 + r, for |x| up to kLargest.
template <class V>
struct Angle {
  static constexpr double kLargest = kIsSingle<V> ? 0x1p20 : 0x1p40;

  static HWY_INLINE Angle Of(V x) {
    const V a = hn::Abs(x);
    const V shifted = hn::MulAdd(a, All<V>(2 * std::numbers::inv_pi), All<V>(kRounder<V>));
    const V n = shifted - All<V>(kRounder<V>);
    V r = hn::NegMulAdd(n, All<V>(std::numbers::pi / 2), a);
    r = hn::NegMulAdd(n, All<V>(-0x1.777a5cp-25, 0x1.1a62633145c07p-54), r);
    return {shifted, hn::NegMulAdd(n, All<V>(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110), r)};
  }

  V shifted;  // n plus kRounder.
  V r;
};

// The sine or the cosine of x, where |x| is at most the largest Angle.
template <bool kCosine, class V>
HWY_INLINE V ModerateWave(V x, Angle<V> angle) {
  const V z = angle.r * angle.r;
  const V tail = kIsSingle<V> ? Polynomial(z, -0.1666665F, 0.008331838F, -0.00019473335F)
                              : Polynomial(z, -0.1666666666666663, 0.008333333333321896, -0.00019841269829430066,
                                           2.7557313569950998e-06, -2.5050740105775122e-08, 1.5895801951695662e-10);
  const V sine = hn::MulAdd(tail, z * angle.r, angle.r);
  const V cosine = kIsSingle<V>
                       ? Polynomial(z, 1, -0.5F, 0.041666638F, -0.0013886951F, 2.4392233e-05F)
                       : Polynomial(z, 1, -0.5, 0.04166666666666659, -0.0013888888888872327, 2.480158728844632e-05,
                                    -2.7557314072595163e-07, 2.087568740371105e-09, -1.1357883699845172e-11);

  // The cosine is a quarter turn ahead. Bit 0 of the number of quarter turns picks the polynomial, and bit 1 the sign.
  constexpr hn::RebindToSigned<hn::DFromV<V>> kSigned;
  constexpr int kSignBit = 8 * sizeof(hn::TFromV<V>) - 1;
  const auto turns = BitsOf(kCosine ? angle.shifted + All<V>(1) : angle.shifted);
  const V size = FromBits<V>(hn::IfNegativeThenElse(hn::BitCast(kSigned, hn::ShiftLeft<kSignBit>(turns)),
                                                    hn::BitCast(kSigned, cosine), hn::BitCast(kSigned, sine)));
  const V sign = FromBits<V>(hn::ShiftLeft<kSignBit - 1>(turns));
  return hn::Xor(size, hn::And(kCosine ? sign : hn::Xor(sign, x), All<V>(-0.0)));
}

// The same for any x.
template <bool kCosine>
HWY_INLINE Doubles Wave(Doubles x, Angle<Doubles> angle) {
  const auto exact = [](double v) { return kCosine ? std::cos(v) : std::sin(v); };
  return Completed(All<Doubles>(Angle<Doubles>::kLargest), exact, x, ModerateWave<kCosine>(x, angle));
}

template <bool kCosine>
HWY_NOINLINE Vec WaveInDoubles(Vec x) {
  return InDoubles([](Doubles v) HWY_ATTR { return Wave<kCosine>(v, Angle<Doubles>::Of(v)); }, x);
}

template <bool kCosine>
HWY_INLINE Vec Wave(Vec x, Angle<Vec> angle) {
  const Vec limit = Splat(Angle<Vec>::kLargest);
  const Vec y = ModerateWave<kCosine>(x, angle);
  return AnyAbove(hn::Abs(x), limit) ? hn::IfThenElse(hn::Abs(x) > limit, WaveInDoubles<kCosine>(x), y) : y;
}

// Beyond 1, atan(a) = pi / 2 - atan(1 / a).
template <class V>
HWY_INLINE V Atan(V x) {
  const V one = All<V>(1);
  const V a = hn::Abs(x);
  const V r = AtMost(a, one) / AtLeast(a, one);
  const V z = r * r;
  // The even and the odd terms apart, which halves the chain of dependent steps.
  const V w = z * z;
  const V even =
      kIsSingle<V> ? Polynomial(w, -0.33333153F, -0.14211024F, -0.075519934F, -0.01636652F)
                   : Polynomial(w, -0.3333333333333302, -0.1428571428218216, -0.09090906813011325, -0.06666386844815242,
                                -0.05253079427077451, -0.04215378657938113, -0.02978372630556984, -0.013763808023438498,
                                -0.002835697421079847, -0.00014843273056854524);
  const V odd = kIsSingle<V>
                    ? Polynomial(w, 0.19993769F, 0.10665893F, 0.043209426F, 0.0029203598F)
                    : Polynomial(w, 0.19999999999944273, 0.11111110995926186, 0.07692277682207009, 0.058804274592989425,
                                 0.04720853399095089, 0.036565371746763595, 0.021838549519465074, 0.007100322061164531,
                                 0.0008140294822343861, 1.285328733557802e-05);
  const V angle = hn::MulAdd(hn::MulAdd(odd, z, even), z * r, r);
  return hn::CopySign(hn::IfThenElse(a > one, All<V>(std::numbers::pi / 2) - angle, angle), x);
}

// asin(a) for a up to 1/2, and beyond that acos(a) / 2 = asin(sqrt((1 - a) / 2)).
template <class V>
HWY_INLINE V ReducedAsin(V a) {
  const V half = All<V>(0.5);
  const V z = hn::IfThenElse(a > half, hn::NegMulAdd(a, half, half), a * a);
  const V r = hn::IfThenElse(a > half, hn::Sqrt(z), a);
  const V tail =
      kIsSingle<V> ? Polynomial(z, 0.16666754F, 0.07495253F, 0.045475908F, 0.024152854F, 0.042210415F)
                   : Polynomial(z, 0.16666666666665408, 0.07500000000334571, 0.044642856831439245, 0.030381958982653598,
                                0.022371762130019197, 0.017359639694557807, 0.013885899723231787, 0.012164766845033315,
                                0.006547390082885899, 0.019474928943476313, -0.016140586791700672, 0.03185511116645859);
  return hn::MulAdd(tail, z * r, r);
}

template <class V>
HWY_INLINE V Asin(V x) {
  const V a = hn::Abs(x);
  const V angle = ReducedAsin(a);
  return hn::CopySign(
      hn::IfThenElse(a > All<V>(0.5), hn::NegMulAdd(All<V>(2), angle, All<V>(std::numbers::pi / 2)), angle), x);
}

template <class V>
HWY_INLINE V Acos(V x) {
  const V a = hn::Abs(x);
  const V angle = hn::CopySign(ReducedAsin(a), x);
  const V outer = angle + angle + hn::IfThenElseZero(x < All<V>(0), All<V>(std::numbers::pi));
  return hn::IfThenElse(a > All<V>(0.5), outer, All<V>(std::numbers::pi / 2) - angle);
}

template <class V>
HWY_INLINE V Sinh(V x) {
  const V e = Expm1(hn::Abs(x));
  const V y = hn::CopySign((e + e / (e + All<V>(1))) * All<V>(0.5), x);
  return Completed(All<V>(88, 709), [](double v) { return std::sinh(v); }, x, y);
}

template <class V>
HWY_INLINE V Cosh(V x) {
  const V half = All<V>(0.5);
  const V e = Exp(hn::Abs(x));
  return Completed(All<V>(88, 709), [](double v) { return std::cosh(v); }, x, hn::MulAdd(e, half, half / e));
}

template <class V>
HWY_INLINE V Asinh(V x) {
  const V one = All<V>(1);
  const V a = hn::Abs(x);
  const V y = hn::CopySign(Log1p(hn::MulAdd(a, a / (one + hn::Sqrt(hn::MulAdd(a, a, one))), a)), x);
  return Completed(All<V>(0x1p63), [](double v) { return std::asinh(v); }, x, y);
}

template <class V>
HWY_INLINE V Acosh(V x) {
  const V t = x - All<V>(1);
  const V y = Log1p(t + hn::Sqrt(hn::MulAdd(t, t, t + t)));
  return Completed(
      All<V>(0x1p63), [](double v) { return std::acosh(v); }, x,
      hn::IfThenElse(t < All<V>(0), All<V>(LaneLimits<V>::quiet_NaN()), y));
}

template <class V>
HWY_INLINE V Atanh(V x) {
  const V a = hn::Abs(x);
  return hn::CopySign(Log1p((a + a) / (All<V>(1) - a)) * All<V>(0.5), x);
}

// This and the power have the precision of a float, and a little more.
HWY_INLINE Doubles Tan(Doubles x) {
  const auto angle = Angle<Doubles>::Of(x);
  return Completed(
      All<Doubles>(Angle<Doubles>::kLargest), [](double v) { return std::tan(v); }, x,
      ModerateWave<false>(x, angle) / ModerateWave<true>(x, angle));
}

// The logarithm of the size of x^y, clipped to bounds that lie beyond every float.
HWY_INLINE Doubles StartPow(Doubles x, Doubles y) {
  return Clip(y * Log(hn::Abs(x)), All<Doubles>(-200), All<Doubles>(200));
}

// x^y, with all the special cases of C's pow.
HWY_INLINE Doubles FinishPow(Doubles x, Doubles y, Doubles logarithm) {
  const Doubles zero = All<Doubles>(0);
  const Doubles one = All<Doubles>(1);
  const ExpParts e = SplitExp(logarithm);
  const Doubles size = hn::MulAdd(e.scale, e.fraction, e.scale);
  if (HWY_LIKELY(hn::AllTrue(DoubleTag(), hn::AndNot(hn::IsNaN(logarithm), x > zero)))) return size;

  const Doubles a = hn::Abs(x);
  const Doubles half = y * All<Doubles>(0.5);
  const auto is_whole = hn::Floor(y) == y;
  const auto is_odd = hn::AndNot(hn::Floor(half) == half, is_whole);
  const auto is_one = hn::Or(hn::Or(y == zero, x == one), hn::And(a == one, is_whole));
  const auto has_no_root = hn::AndNot(is_whole, hn::And(x < zero, a < All<Doubles>(LaneLimits<Doubles>::infinity())));
  const Doubles power = hn::IfThenElse(is_one, one, size);
  return hn::IfThenElse(has_no_root, All<Doubles>(LaneLimits<Doubles>::quiet_NaN()),
                        hn::IfThenElse(is_odd, hn::CopySign(power, x), power));
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE::elementary
HWY_AFTER_NAMESPACE();

#endif
