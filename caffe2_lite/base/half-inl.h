// Whole vectors of float32 from and to the bits of float16 and bfloat16, for the Highway target being compiled.
#if defined(C2L_BASE_HALF_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_BASE_HALF_INL_H
#undef C2L_BASE_HALF_INL_H
#else
#define C2L_BASE_HALF_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "caffe2_lite/base/simd_targets.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using FloatBitsTag = hn::Rebind<int32_t, FloatTag>;
using HalfBitsTag = hn::Rebind<uint16_t, FloatTag>;
using Floats = hn::Vec<FloatTag>;
using FloatBits = hn::Vec<FloatBitsTag>;

HWY_INLINE FloatBits SplatBits(int32_t bits) { return hn::Set(FloatBitsTag(), bits); }
HWY_INLINE FloatBits LoadHalfBits(const uint16_t* from) {
  return hn::PromoteTo(FloatBitsTag(), hn::LoadU(HalfBitsTag(), from));
}

// Stores the magnitude of a half with the sign of `v`, or `nan` if that is what `v` is.
HWY_INLINE void StoreHalfBits(Floats v, FloatBits magnitude, int32_t nan, uint16_t* to) {
  const FloatBits sign = hn::And(hn::ShiftRight<16>(hn::BitCast(FloatBitsTag(), v)), SplatBits(0x8000));
  magnitude = hn::IfThenElse(hn::RebindMask(FloatBitsTag(), hn::IsNaN(v)), SplatBits(nan), magnitude);
  hn::StoreU(hn::DemoteTo(HalfBitsTag(), hn::Or(magnitude, sign)), HalfBitsTag(), to);
}

// Drops the low bits, rounding to nearest and ties to even.
template <int kDropped>
HWY_INLINE FloatBits RoundOff(FloatBits bits) {
  const FloatBits odd = hn::And(hn::ShiftRight<kDropped>(bits), SplatBits(1));
  return hn::ShiftRight<kDropped>(bits + odd + SplatBits((1 << (kDropped - 1)) - 1));
}

HWY_INLINE Floats LoadBFloat16(const uint16_t* from) {
  return hn::BitCast(FloatTag(), hn::ShiftLeft<16>(LoadHalfBits(from)));
}

HWY_INLINE void StoreBFloat16(Floats v, uint16_t* to) {
  const FloatBits bits = hn::Min(hn::BitCast(FloatBitsTag(), hn::Abs(v)), SplatBits(0x7F800000));
  StoreHalfBits(v, RoundOff<16>(bits), 0x7FC0, to);
}

#if C2L_TARGET_HAS_AVX2 || C2L_TARGET_IS_ARM64

using Float16Tag = hn::Rebind<hwy::float16_t, FloatTag>;

HWY_INLINE Floats LoadFloat16(const uint16_t* from) {
  return hn::PromoteTo(FloatTag(), hn::BitCast(Float16Tag(), hn::LoadU(HalfBitsTag(), from)));
}

// Every NaN becomes the usual one, as on the other targets.
HWY_INLINE void StoreFloat16(Floats v, uint16_t* to) {
  const Floats nan = hn::CopySignToAbs(hn::BitCast(FloatTag(), SplatBits(0x7FC00000)), v);
  const auto halves = hn::DemoteTo(Float16Tag(), hn::IfThenElse(hn::IsNaN(v), nan, v));
  hn::StoreU(hn::BitCast(HalfBitsTag(), halves), HalfBitsTag(), to);
}

#else  // Where there is no instruction, Highway 1.0 knows no infinity or NaN, and truncates.

// The difference of the two exponents' biases, in a float32's place.
constexpr int32_t kExponentShift = (127 - 15) << 23;

HWY_INLINE Floats LoadFloat16(const uint16_t* from) {
  const FloatBits bits = LoadHalfBits(from);
  const FloatBits magnitude = hn::And(bits, SplatBits(0x7FFF));
  const FloatBits normal = hn::ShiftLeft<13>(magnitude) + SplatBits(kExponentShift) +
                           hn::IfThenElseZero(magnitude > SplatBits(0x7BFF), SplatBits(kExponentShift));
  const Floats subnormal = hn::ConvertTo(FloatTag(), magnitude) * hn::Set(FloatTag(), 0x1p-24F);
  const FloatBits size = hn::IfThenElse(magnitude < SplatBits(0x400), hn::BitCast(FloatBitsTag(), subnormal), normal);
  return hn::BitCast(FloatTag(), hn::Or(size, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
}

HWY_INLINE void StoreFloat16(Floats v, uint16_t* to) {
  constexpr int32_t kSmallestNormal = kExponentShift + (1 << 23);
  constexpr int32_t kInfinity = kExponentShift + (31 << 23);
  const FloatBits bits = hn::Min(hn::BitCast(FloatBitsTag(), hn::Abs(v)), SplatBits(kInfinity));
  // The floats above 0.5 lie as far apart as the subnormal halves, so adding it rounds.
  const Floats half = hn::Set(FloatTag(), 0.5F);
  const FloatBits subnormal = hn::BitCast(FloatBitsTag(), hn::Abs(v) + half) - hn::BitCast(FloatBitsTag(), half);
  const FloatBits normal = RoundOff<13>(bits - SplatBits(kExponentShift));
  StoreHalfBits(v, hn::IfThenElse(bits < SplatBits(kSmallestNormal), subnormal, normal), 0x7E00, to);
}

#endif

}  // namespace caffe2_lite::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
