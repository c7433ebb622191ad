// Float vectors for the Highway target being compiled. Include it after <hwy/foreach_target.h>, which reads it once for
// each target: hence the toggling guard.
#if defined(C2L_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_VECTOR_INL_H
#undef C2L_SIMD_VECTOR_INL_H
#else
#define C2L_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "caffe2_lite/base/simd_targets.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
constexpr int kLanes = hn::MaxLanes(Tag());
// The vector registers that a kernel may count on.
constexpr int kRegisters = (C2L_TARGET_IS_X86 && !C2L_TARGET_HAS_AVX512) || kLanes == 1 ? 16 : 32;

HWY_INLINE Vec Splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE float Sum(Vec v) { return hn::GetLane(hn::SumOfLanes(Tag(), v)); }

// Hides where an offset came from. Otherwise the compiler works out all the addresses of an unrolled loop at once, and
// spills them.
HWY_INLINE int64_t Opaque(int64_t offset) {
  asm("" : "+r"(offset));
  return offset;
}

// Likewise makes a vector that is used several times be loaded once, and not by each instruction that reads it.
HWY_INLINE Vec InRegister(Vec v) {
#if C2L_TARGET_IS_X86
  asm("" : "+v"(v.raw));
#elif C2L_TARGET_IS_ARM64
  asm("" : "+w"(v.raw));
#endif
  return v;
}

// Loads and stores whole vectors. Generic code takes this or a Part, and so serves a loop's body and its tail.
struct Whole {
  static HWY_INLINE Vec Load(const float* from) { return hn::LoadU(Tag(), from); }
  static HWY_INLINE void Store(Vec v, float* to) { hn::StoreU(v, Tag(), to); }
  static HWY_INLINE Vec Fill(Vec v, Vec /*rest*/) { return v; }
};

// Touches only the first `count` lanes' memory. The other lanes load as zero.
struct Part {
  HWY_INLINE Vec Load(const float* from) const {
#if HWY_TARGET == HWY_AVX2
    return Vec{_mm256_maskload_ps(from, Mask())};
#elif HWY_MEM_OPS_MIGHT_FAULT
    float lanes[kLanes] = {};
    hn::SafeCopyN(count, Tag(), from, lanes);
    return Whole::Load(lanes);
#else
    return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#endif
  }
  HWY_INLINE void Store(Vec v, float* to) const {
#if HWY_TARGET == HWY_AVX2
    _mm256_maskstore_ps(to, Mask(), v.raw);
#elif HWY_MEM_OPS_MIGHT_FAULT
    float lanes[kLanes];
    Whole::Store(v, lanes);
    hn::SafeCopyN(count, Tag(), lanes, to);
#else
    hn::BlendedStore(v, hn::FirstN(Tag(), count), Tag(), to);
#endif
  }
  // `v`, with `rest` in the other lanes.
  HWY_INLINE Vec Fill(Vec v, Vec rest) const { return hn::IfThenElse(hn::FirstN(Tag(), count), v, rest); }
#if HWY_TARGET == HWY_AVX2
  // Highway would call memcpy here, and so make a kernel spill all its registers.
  HWY_INLINE __m256i Mask() const { return _mm256_castps_si256(hn::FirstN(Tag(), count).raw); }
#endif

  int64_t count;
};

// Calls `body(i, lanes)` for each vector of [0, count), where `lanes` is a Whole or, at the end, a Part.
template <class Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole());
  if (kLanes > 1 && i < count) body(i, Part{count - i});
}

// These keep a NaN in `v`. So do x86's own instructions, which return their second operand if either is a NaN.
#if C2L_TARGET_IS_X86
HWY_INLINE Vec AtLeast(Vec v, Vec low) { return hn::Max(low, v); }
HWY_INLINE Vec AtMost(Vec v, Vec high) { return hn::Min(high, v); }
#else
HWY_INLINE Vec AtLeast(Vec v, Vec low) { return hn::IfThenElse(v < low, low, v); }
HWY_INLINE Vec AtMost(Vec v, Vec high) { return hn::IfThenElse(v > high, high, v); }
#endif
HWY_INLINE Vec Clip(Vec v, Vec low, Vec high) { return AtMost(AtLeast(v, low), high); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
