// Weights of float32.
#include <cstddef>
#include <cstdint>
#include <memory>

#include "caffe2_lite/memory/memory.h"
#include "operators/cpu/simd/gemm/formats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/float32.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/gemm/float_microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

struct Float32 {
  static constexpr int kLaneBits = 32;
  static constexpr int64_t kMinTilesToKeep = 0;  // There is nothing to widen.
  static constexpr int kGemvPanels = 1;
  template <int kVectors>
  using Rows = PlainRows<Float32, kVectors>;

  static HWY_INLINE Vec Load(const std::byte* row, int vector) {
    return hn::Load(Tag(), reinterpret_cast<const float*>(row) + vector * kLanes);
  }
};

}  // namespace

FloatTileFunction Float32TileFor(int64_t rows, int64_t vectors) { return FloatTileFor<Float32>(rows, vectors); }

float* KeptPanel() {
  thread_local const std::shared_ptr<void> panel = AllocateUncounted(kMaxDepth * kPanelCols * sizeof(float));
  return static_cast<float*>(panel.get());
}

void MultiplyFloat32(const Gemm& gemm, int threads) { RunGemm<FloatMicrokernel<Float32>>(gemm, threads); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyFloat32);

void MultiplyFloat32(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyFloat32)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
