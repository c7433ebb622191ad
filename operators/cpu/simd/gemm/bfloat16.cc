// Weights of bfloat16, which are widened in registers.
#include <cstddef>
#include <cstdint>

#include "operators/cpu/simd/gemm/formats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/bfloat16.cc"
#include <hwy/foreach_target.h>

#include "caffe2_lite/base/half-inl.h"
#include "operators/cpu/simd/gemm/float_microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

struct BFloat16 {
  static constexpr int kLaneBits = 16;
  static constexpr int64_t kMinTilesToKeep = 8;  // As for float16.
  static constexpr int kGemvPanels = 4;
  template <int kVectors>
  using Rows = PlainRows<BFloat16, kVectors>;

  static HWY_INLINE Vec Load(const std::byte* row, int vector) {
    return caffe2_lite::HWY_NAMESPACE::LoadBFloat16(reinterpret_cast<const uint16_t*>(row) + vector * kLanes);
  }
};

}  // namespace

void MultiplyBFloat16(const Gemm& gemm, int threads) { RunGemm<FloatMicrokernel<BFloat16>>(gemm, threads); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyBFloat16);

void MultiplyBFloat16(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyBFloat16)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
