#include "operators/simd/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/simd/depthwise.cc"
#include <hwy/foreach_target.h>

#include "operators/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// Several pixels at once share the loads of the weights and hide the latency of each sum.
template <int kPixels>
HWY_INLINE void DepthwiseBlock(const DepthwisePixels p, int64_t first) {
  const Activation::Bounds bounds = p.epilogue.activation.bounds();
  ForEachVector(p.channels, [&](int64_t c, auto lanes) HWY_ATTR {
    Vec sums[kPixels];
    const Vec bias = p.epilogue.bias != nullptr ? lanes.Load(p.epilogue.bias + c) : Splat(0);
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) sums[i] = bias;
    for (const DepthwisePixels::Row& row : p.rows) {
      const float* x = p.x + row.x + first * p.pixel_step + c;
      const float* w = p.w + row.w + c;
      for (int64_t tap = 0; tap < p.taps_per_row; ++tap, x += p.tap_step, w += p.channels) {
        const Vec weight = lanes.Load(w);
#pragma GCC unroll 8
        for (int i = 0; i < kPixels; ++i) sums[i] = hn::MulAdd(lanes.Load(x + i * p.pixel_step), weight, sums[i]);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) {
      const int64_t at = (first + i) * p.channels + c;
      if (p.epilogue.residual != nullptr) sums[i] += lanes.Load(p.epilogue.residual + at);
      lanes.Store(Clip(sums[i], Splat(bounds.low), Splat(bounds.high)), p.y + at);
    }
  });
}

}  // namespace

HWY_FLATTEN void Depthwise(const DepthwisePixels& p) {
  int64_t i = 0;
  for (; i + 6 <= p.count; i += 6) DepthwiseBlock<6>(p, i);
  for (; i + 2 <= p.count; i += 2) DepthwiseBlock<2>(p, i);
  if (i < p.count) DepthwiseBlock<1>(p, i);
  if (!p.epilogue.activation.only_clips()) simd::Activate(p.epilogue.activation, p.y, p.y, p.count * p.channels);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Depthwise);

void Depthwise(const DepthwisePixels& pixels) { HWY_DYNAMIC_DISPATCH(Depthwise)(pixels); }

}  // namespace caffe2_lite::simd
#endif
