// Weights of int4 or uint4 with scales and zero points, which are dequantised in registers.
#include <cstddef>
#include <cstdint>

#include "operators/cpu/simd/gemm/formats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/scaled_int4.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/gemm/block_scaler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

struct ScaledInt4 {
  static constexpr int kLaneBits = 4;
  static constexpr int64_t kMinTilesToKeep = 2;
  static constexpr int kGemvPanels = 2;
  template <int kVectors>
  using Scaler = BlockScaler<kLaneBits, DType::kInt4, kVectors>;

  static HWY_INLINE Ints Load(const std::byte* row, int vector) {
    const Ints pairs = LoadBytes(Whole(), reinterpret_cast<const uint8_t*>(row) + vector / 2 * kLanes);
    return vector % 2 == 0 ? hn::And(pairs, SplatInt(0xF)) : hn::ShiftRight<4>(pairs);
  }
};

}  // namespace

void MultiplyScaledInt4(const Gemm& gemm, int threads) { RunGemm<FloatMicrokernel<ScaledInt4>>(gemm, threads); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyScaledInt4);

void MultiplyScaledInt4(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyScaledInt4)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
