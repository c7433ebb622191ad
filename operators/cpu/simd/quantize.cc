#include "operators/cpu/simd/quantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/quantize.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

HWY_FLATTEN void Quantize(const float* x, const Quantization& to, int64_t count, uint8_t* y) {
  const StepRounder round(to);
  const Vec scale = Splat(to.scale);
  ForEachVector(count, [&](int64_t i, auto lanes)
                           HWY_ATTR { StoreBytes(lanes, round.ToBytes(lanes.Load(x + i) / scale), y + i); });
}

HWY_FLATTEN void Dequantize(const uint8_t* x, const Quantization& from, int64_t count, float* y) {
  const Dequantizer dequantize(from);
  ForEachVector(count,
                [&](int64_t i, auto lanes) HWY_ATTR { lanes.Store(dequantize(LoadBytes(lanes, x + i)), y + i); });
}

HWY_FLATTEN Activation::Bounds RangeWithZero(const float* x, int64_t count) {
  constexpr int kChains = 4;  // Enough to hide the latency of a comparison.
  Vec lows[kChains] = {Splat(0), Splat(0), Splat(0), Splat(0)};
  Vec highs[kChains] = {Splat(0), Splat(0), Splat(0), Splat(0)};
  const auto widen = [&](int chain, Vec v) HWY_ATTR {
    lows[chain] = AtMost(lows[chain], v);
    highs[chain] = AtLeast(highs[chain], v);
  };
  for (; count >= int64_t{kChains} * kLanes; count -= int64_t{kChains} * kLanes) {
#pragma GCC unroll 4
    for (int chain = 0; chain < kChains; ++chain, x += kLanes) widen(chain, Whole::Load(x));
  }
  ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR { widen(0, lanes.Load(x + i)); });
#pragma GCC unroll 4
  for (int chain = 1; chain < kChains; ++chain) {
    widen(0, lows[chain]);
    widen(0, highs[chain]);
  }
  return {hn::GetLane(hn::MinOfLanes(Tag(), lows[0])), hn::GetLane(hn::MaxOfLanes(Tag(), highs[0]))};
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Quantize);
HWY_EXPORT(Dequantize);
HWY_EXPORT(RangeWithZero);

void Quantize(const float* x, const Quantization& to, int64_t count, uint8_t* y) {
  HWY_DYNAMIC_DISPATCH(Quantize)(x, to, count, y);
}

void Dequantize(const uint8_t* x, const Quantization& from, int64_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(Dequantize)(x, from, count, y);
}

Activation::Bounds RangeWithZero(const float* x, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(RangeWithZero)(x, count);
}

}  // namespace caffe2_lite::simd
#endif
