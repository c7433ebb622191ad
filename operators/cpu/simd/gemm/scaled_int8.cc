// Weights of 8 bits with scales and zero points, which are dequantised in registers.
#include "operators/cpu/simd/gemm/formats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/scaled_int8.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/gemm/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

void MultiplyScaledInt8(const Gemm& gemm, int threads) {
  RunGemm<FloatMicrokernel<BlockFormat<8, IntegerDecoder<8>>>>(gemm, threads);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyScaledInt8);

void MultiplyScaledInt8(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyScaledInt8)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
