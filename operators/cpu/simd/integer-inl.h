// Vectors of int32 with as many lanes as the floats of vector-inl.h, and their way to and from bytes.
#if defined(C2L_SIMD_INTEGER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_INTEGER_INL_H
#undef C2L_SIMD_INTEGER_INL_H
#else
#define C2L_SIMD_INTEGER_INL_H
#endif

#include <algorithm>

#include "operators/cpu/simd/quantize.h"
#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

using IntTag = hn::Rebind<int32_t, Tag>;
using Ints = hn::Vec<IntTag>;
using ByteTag = hn::Rebind<uint8_t, Tag>;

HWY_INLINE Ints SplatInt(int32_t value) { return hn::Set(IntTag(), value); }

// `lanes` is a Whole or a Part.
HWY_INLINE Ints LoadInts(auto lanes, const int32_t* from) {
  return hn::BitCast(IntTag(), lanes.Load(reinterpret_cast<const float*>(from)));
}
HWY_INLINE void StoreInts(auto lanes, Ints v, int32_t* to) {
  lanes.Store(hn::BitCast(Tag(), v), reinterpret_cast<float*>(to));
}

// Loading extends each byte with zeros, and storing keeps the low byte of each lane.
HWY_INLINE Ints LoadBytes(Whole /*lanes*/, const uint8_t* from) {
  return hn::PromoteTo(IntTag(), hn::LoadU(ByteTag(), from));
}

#if C2L_TARGET_HAS_AVX512

HWY_INLINE Ints LoadBytes(Part lanes, const uint8_t* from) {
  return hn::PromoteTo(IntTag(), hn::MaskedLoad(hn::FirstN(ByteTag(), lanes.count), ByteTag(), from));
}
// Highway 1.0's TruncateTo takes two shuffles for this one instruction, and is wrong under AVX3_DL.
HWY_INLINE void StoreBytes(Whole /*lanes*/, Ints v, uint8_t* to) {
  hn::StoreU(hn::Vec<ByteTag>{_mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw)}, ByteTag(), to);
}
HWY_INLINE void StoreBytes(Part lanes, Ints v, uint8_t* to) {
  _mm_mask_storeu_epi8(to, hn::FirstN(ByteTag(), lanes.count).raw, _mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw));
}

#else

HWY_INLINE Ints LoadBytes(Part lanes, const uint8_t* from) {
  uint8_t bytes[kLanes] = {};
  std::copy_n(from, lanes.count, bytes);
  return LoadBytes(Whole(), bytes);
}
HWY_INLINE void StoreBytes(Whole /*lanes*/, Ints v, uint8_t* to) {
  hn::StoreU(hn::TruncateTo(ByteTag(), hn::BitCast(hn::Rebind<uint32_t, Tag>(), v)), ByteTag(), to);
}
HWY_INLINE void StoreBytes(Part lanes, Ints v, uint8_t* to) {
  uint8_t bytes[kLanes];
  StoreBytes(Whole(), v, bytes);
  std::copy_n(bytes, lanes.count, to);
}

#endif

// The floats around this one are the integers. So adding it rounds, ties to even, and leaves the result in the low
// bits.
constexpr float kRoundingShift = 0x1.8p23F;

// A "step" is a byte less its zero point. This rounds and saturates floats that count steps.
class StepRounder {
 public:
  HWY_INLINE explicit StepRounder(const Quantization& to)
      : low_(Splat(static_cast<float>(to.low - to.zero_point))),
        high_(Splat(static_cast<float>(to.high - to.zero_point))),
        zero_point_(SplatInt(to.zero_point)) {}

  HWY_INLINE Vec ToWholeSteps(Vec steps) const { return Shifted(steps) - Splat(kRoundingShift); }
  HWY_INLINE Ints ToBytes(Vec steps) const { return hn::BitCast(IntTag(), Shifted(steps)) + zero_point_; }

 private:
  // In this order of operands a NaN gives way to the bound.
  HWY_INLINE Vec Shifted(Vec steps) const { return AtMost(AtLeast(low_, steps), high_) + Splat(kRoundingShift); }

  Vec low_;
  Vec high_;
  Ints zero_point_;
};

// From what LoadBytes gives to the floats that the bytes stand for.
class Dequantizer {
 public:
  HWY_INLINE explicit Dequantizer(const Quantization& from)
      : pattern_(hn::BitCast(IntTag(), Splat(kRoundingShift)) + SplatInt(SignFlip(from.is_signed))),
        zero_(Splat(kRoundingShift + static_cast<float>(from.zero_point + SignFlip(from.is_signed)))),
        scale_(Splat(from.scale)) {}

  // One exclusive or both flips the sign and converts.
  HWY_INLINE Vec operator()(Ints bytes) const {
    return (hn::BitCast(Tag(), hn::Xor(bytes, pattern_)) - zero_) * scale_;
  }

 private:
  Ints pattern_;
  Vec zero_;
  Vec scale_;
};

// `sums` plus, in each lane, the two products of the int16 halves of `a` and `b`. Nothing saturates.
HWY_INLINE Ints AddPairProducts(Ints sums, Ints a, Ints b) {
#if C2L_TARGET_HAS_AVX512_DL
  // Highway 1.0 checks for AVX512_VNNI before it chooses AVX3_DL, but does not enable the intrinsics in it.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
#elif HWY_TARGET == HWY_SCALAR
  const auto product = [&](int shift) {
    return SplatInt(static_cast<int16_t>(a.raw >> shift) * static_cast<int16_t>(b.raw >> shift));
  };
  return sums + product(0) + product(16);
#else
  const hn::Repartition<int16_t, Tag> halves;
  Ints rest = SplatInt(0);
  const Ints first =
      hn::ReorderWidenMulAccumulate(IntTag(), hn::BitCast(halves, a), hn::BitCast(halves, b), SplatInt(0), rest);
  return sums + hn::RearrangeToOddPlusEven(first, rest);
#endif
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
