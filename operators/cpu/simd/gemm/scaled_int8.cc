// Weights of int8 or uint8 with scales and zero points, which are dequantised in registers.
#include <cstddef>
#include <cstdint>

#include "operators/cpu/simd/gemm/formats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/scaled_int8.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/gemm/block_scaler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

struct ScaledInt8 {
  static constexpr int kLaneBits = 8;
  static constexpr int64_t kMinTilesToKeep = 2;
  static constexpr int kGemvPanels = 2;
  template <int kVectors>
  using Scaler = BlockScaler<kLaneBits, DType::kInt8, kVectors>;

  static HWY_INLINE Ints Load(const std::byte* row, int vector) {
    return LoadBytes(Whole(), reinterpret_cast<const uint8_t*>(row) + vector * kLanes);
  }
};

}  // namespace

void MultiplyScaledInt8(const Gemm& gemm, int threads) { RunGemm<FloatMicrokernel<ScaledInt8>>(gemm, threads); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyScaledInt8);

void MultiplyScaledInt8(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyScaledInt8)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
