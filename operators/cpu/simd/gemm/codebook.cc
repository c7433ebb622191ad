// Weights of 4 bits whose values are looked up in registers: those with a codebook, and on AVX-512, where that is the
// quicker way, those whose blocks all have one zero point.
#include <cstdint>

#include "operators/cpu/simd/gemm/formats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/codebook.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/gemm/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

class CodebookDecoder {
 public:
  static constexpr bool kNeedsZeroPoint = false;

#if C2L_TARGET_HAS_AVX512
  HWY_INLINE explicit CodebookDecoder(const PackedMatrix& matrix)
      : values_(matrix.scaling.codebook != nullptr ? Whole::Load(matrix.scaling.codebook)
                                                   : hn::Iota(Tag(), -matrix.scaling.zero_point)) {}

  HWY_INLINE Vec operator()(Words codes) const {
    return Vec{_mm512_maskz_permutexvar_ps(0xFFFF, codes.raw, values_.raw)};
  }

 private:
  Vec values_;
#elif C2L_TARGET_HAS_AVX2
  HWY_INLINE explicit CodebookDecoder(const PackedMatrix& matrix)
      : low_(Whole::Load(matrix.scaling.codebook)), high_(Whole::Load(matrix.scaling.codebook + kLanes)) {}

  HWY_INLINE Vec operator()(Words codes) const {
    const Vec is_high = hn::BitCast(Tag(), hn::ShiftLeft<28>(codes));
    return Vec{_mm256_blendv_ps(_mm256_permutevar8x32_ps(low_.raw, codes.raw),
                                _mm256_permutevar8x32_ps(high_.raw, codes.raw), is_high.raw)};
  }

 private:
  Vec low_;
  Vec high_;
#elif C2L_TARGET_IS_ARM64
  HWY_INLINE explicit CodebookDecoder(const PackedMatrix& matrix)
      : bytes_(vld1q_u8_x4(reinterpret_cast<const uint8_t*>(matrix.scaling.codebook))) {}

  HWY_INLINE Vec operator()(Words codes) const {
    const uint32x4_t places = vmlaq_n_u32(vdupq_n_u32(0x03020100), vandq_u32(codes.raw, vdupq_n_u32(0xF)), 0x04040404);
    return Vec(vreinterpretq_f32_u8(vqtbl4q_u8(bytes_, vreinterpretq_u8_u32(places))));
  }

 private:
  uint8x16x4_t bytes_;
#else
  HWY_INLINE explicit CodebookDecoder(const PackedMatrix& matrix) : values_(matrix.scaling.codebook) {}

  HWY_INLINE Vec operator()(Words codes) const {
    return hn::GatherIndex(Tag(), values_, hn::And(hn::BitCast(IntTag(), codes), SplatInt(0xF)));
  }

 private:
  const float* values_;
#endif
};

}  // namespace

void MultiplyFourBits(const Gemm& gemm, int threads) {
  const BlockScaling& scaling = gemm.b.scaling;
  const bool looks_up = scaling.codebook != nullptr || (C2L_TARGET_HAS_AVX512 && scaling.zero_points.data == nullptr);
  if (!looks_up) return simd::MultiplyScaledInt4(gemm, threads);
  RunGemm<FloatMicrokernel<BlockFormat<4, CodebookDecoder>>>(gemm, threads);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyFourBits);

void MultiplyFourBits(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyFourBits)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
