// Weights of 4 bits with scales and zero points, which are dequantised in registers.
#include "operators/cpu/simd/gemm/formats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/scaled_int4.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/gemm/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

void MultiplyScaledInt4(const Gemm& gemm, int threads) {
  RunGemm<FloatMicrokernel<BlockFormat<4, IntegerDecoder<4>>>>(gemm, threads);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyScaledInt4);

void MultiplyScaledInt4(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyScaledInt4)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
