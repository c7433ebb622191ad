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
  if constexpr (!kDot) {
    Ints products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums.raw), "=&v"(products.raw) : "v"(a.raw), "v"(b.raw));
  } else if constexpr (C2L_TARGET_HAS_AVX512) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
  }
#else
  sums = AddPairProducts(sums, a, b);
#endif
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
