// Rounding floats to int16 so that no sum of their products can leave int32.
//
// One operand is scaled to a 2-norm of kNarrowNorm, and the other to kWideNorm at most. By the Cauchy-Schwarz
// inequality neither their dot product nor any part of it then passes 2^31, so it is exact in any order. Rounding adds
// at most sqrt(kMaxSegment) / 2 to a norm, which these leave room for.
#if defined(C2L_SIMD_INT16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_INT16_INL_H
#undef C2L_SIMD_INT16_INL_H
#else
#define C2L_SIMD_INT16_INL_H
#endif

#include "operators/cpu/simd/integer-inl.h"
#include "operators/cpu/simd/packed_matrix.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// Elsewhere int16 is no faster than float32.
constexpr bool kMultipliesInt16 = C2L_TARGET_HAS_AVX2;

// No element is larger than the norm, so with this one nothing need look for the largest. That costs a tenth more error
// than two equal norms would.
constexpr float kNarrowNorm = 32750;
constexpr float kWideNorm = 65400;
static_assert(kMaxSegment <= 32 * 32 && (kNarrowNorm + 32) * (kWideNorm + 32) < 0x1p31F);

// Without VNNI, half of the instructions need one of two multipliers. Winograd's inner product crosses two words of
// each operand, and so trades half of the multiplications for additions:
//
//   a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
//
// The sums of the last two terms are a row's and a column's "crosses". The result is the same to the bit, provided that
// no element is larger than this.
constexpr int32_t kMaxCrossed = 16383;

// A smaller sum of squares may have lost some to underflow.
constexpr float kLeastSquares = 1e-30F;
// Where such a sum begins. An input whose weights are dead would otherwise make it denormal, which can be slow.
constexpr float kNoSquares = 1e-37F;

// In each lane, `low * scale` and `high * scale` rounded to int16.
HWY_INLINE Ints RoundToWords(Vec low, Vec high, Vec scale) {
  const auto round = [&](Vec v) HWY_ATTR { return hn::BitCast(IntTag(), hn::MulAdd(v, scale, Splat(kRoundingShift))); };
  return hn::OrAnd(hn::ShiftLeft<16>(round(high)), round(low), SplatInt(0xFFFF));
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
