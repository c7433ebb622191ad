// The instructions that add four products of bytes, or two of int16, to each lane of int32, where the processor has
// them.
#if defined(C2L_SIMD_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_DOT_INL_H
#undef C2L_SIMD_DOT_INL_H
#else
#define C2L_SIMD_DOT_INL_H
#endif

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "operators/cpu/simd/integer-inl.h"
#include "operators/cpu/simd/target.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// No Highway target stands for VNNI alone: AVX3_DL would leave out Cascade Lake and the processors that have it with
// AVX2. Nor does one stand for Arm's SDOT. So a kernel has a second set of tiles, with the instruction in assembly.
constexpr bool kMayHaveDot = C2L_TARGET_HAS_AVX2 || C2L_TARGET_IS_ARM64;

HWY_INLINE bool UsesDot() {
  if (dot_is_off_for_tests) return false;
#if C2L_TARGET_HAS_AVX512
  return __builtin_cpu_supports("avx512vnni");
#elif C2L_TARGET_HAS_AVX2
  return __builtin_cpu_supports("avxvnni");
#elif C2L_TARGET_IS_ARM64
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

// The bytes of `b` are signed. Those of `a` are unsigned on x86, and signed on Arm.
HWY_INLINE Ints AddQuadProducts(Ints sums, [[maybe_unused]] Ints a, [[maybe_unused]] Ints b) {
#if C2L_TARGET_HAS_AVX512
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#elif C2L_TARGET_HAS_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#elif C2L_TARGET_IS_ARM64
  asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
#endif
  return sums;
}

// AddPairProducts for a register tile on x86, in one instruction if `kDot`. Otherwise the two stay together, or the
// compiler would do all the multiplications first and spill their products.
template <bool kDot>
HWY_INLINE void AccumulatePairProducts(Ints& sums, Ints a, Ints b) {
#if C2L_TARGET_HAS_AVX2
  // GCC keeps an array in memory if one of its elements is the operand of an asm.
  auto raw = sums.raw;
  if constexpr (!kDot) {
    decltype(raw) products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(raw), "=&v"(products) : "v"(a.raw), "v"(b.raw));
  } else if constexpr (C2L_TARGET_HAS_AVX512) {
    asm("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
  }
  sums = Ints{raw};
#else
  sums = AddPairProducts(sums, a, b);
#endif
}

// The same for a row of a tile. Two multiplications and then their two additions are 6% faster on a Zen 3 than the four
// in turn.
template <bool kDot, int kVectors>
HWY_INLINE void AccumulatePairProducts(Ints (&sums)[kVectors], Ints a, const Ints (&b)[kVectors]) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (!kDot && kVectors == 2) {
    __m256i first = sums[0].raw;
    __m256i second = sums[1].raw;
    __m256i factor = a.raw;
    __m256i products;
    asm volatile("vpmaddwd %4, %2, %3\n\tvpmaddwd %5, %2, %2\n\tvpaddd %3, %0, %0\n\tvpaddd %2, %1, %1"
                 : "+x"(first), "+x"(second), "+&x"(factor), "=&x"(products)
                 : "x"(b[0].raw), "x"(b[1].raw));
    sums[0] = Ints{first};
    sums[1] = Ints{second};
    return;
  }
#endif
#pragma GCC unroll 16
  for (int j = 0; j < kVectors; ++j) AccumulatePairProducts<kDot>(sums[j], a, b[j]);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
