// Weights of float16, which are widened in registers.
#include <cstddef>
#include <cstdint>

#include "operators/cpu/simd/gemm/formats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/float16.cc"
#include <hwy/foreach_target.h>

#include "caffe2_lite/base/half-inl.h"
#include "operators/cpu/simd/gemm/float_microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

struct Float16 {
  static constexpr int kLaneBits = 16;
  // On a Zen 5, widening costs each tile 3%, and keeping costs the first 30%.
  static constexpr int64_t kMinTilesToKeep = 8;
  static constexpr int kGemvPanels = 4;
  template <int kVectors>
  using Rows = PlainRows<Float16, kVectors>;

  static HWY_INLINE Vec Load(const std::byte* row, int vector) {
    return caffe2_lite::HWY_NAMESPACE::LoadFloat16(reinterpret_cast<const uint16_t*>(row) + vector * kLanes);
  }
};

}  // namespace

void MultiplyFloat16(const Gemm& gemm, int threads) { RunGemm<FloatMicrokernel<Float16>>(gemm, threads); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyFloat16);

void MultiplyFloat16(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyFloat16)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
