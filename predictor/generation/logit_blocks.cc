#include "predictor/generation/logit_blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "predictor/generation/logit_blocks.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

HWY_INLINE float Largest(Vec v) { return hn::GetLane(hn::MaxOfLanes(Tag(), v)); }

bool BlockMaxima(const float* logits, int64_t blocks, float* maxima) {
  auto has_nan = hn::FirstN(Tag(), 0);
  for (int64_t block = 0; block < blocks; ++block, logits += kLogitBlock) {
    Vec most = Whole::Load(logits);
    for (int64_t i = 0; i < kLogitBlock; i += kLanes) {
      const Vec logit = Whole::Load(logits + i);
      has_nan = hn::Or(has_nan, hn::IsNaN(logit));
      most = hn::Max(most, logit);
    }
    maxima[block] = Largest(most);
  }
  return hn::AllFalse(Tag(), has_nan);
}

void LogitsToWeights(float* logits, float* maxima, int64_t blocks, float lowest, float top, float scale) {
  for (int64_t block = 0; block < blocks; ++block, logits += kLogitBlock) {
    if (maxima[block] < lowest) {
      maxima[block] = 0;
      continue;
    }
    Vec most = Splat(0);
    for (int64_t i = 0; i < kLogitBlock; i += kLanes) {
      const Vec logit = Whole::Load(logits + i);
      const Vec weight = hn::IfThenZeroElse(logit < Splat(lowest), ExpFlushed((logit - Splat(top)) * Splat(scale)));
      Whole::Store(weight, logits + i);
      most = hn::Max(most, weight);
    }
    maxima[block] = Largest(most);
  }
}

void BlockSumsAbove(const float* weights, const float* maxima, int64_t blocks, float floor, float* sums) {
  for (int64_t block = 0; block < blocks; ++block, weights += kLogitBlock) {
    sums[block] = 0;
    if (maxima[block] <= floor) continue;
    Vec sum = Splat(0);
    for (int64_t i = 0; i < kLogitBlock; i += kLanes) {
      const Vec weight = Whole::Load(weights + i);
      sum += hn::IfThenElseZero(weight > Splat(floor), weight);
    }
    sums[block] = Sum(sum);
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(BlockMaxima);
HWY_EXPORT(LogitsToWeights);
HWY_EXPORT(BlockSumsAbove);

bool BlockMaxima(const float* logits, int64_t blocks, float* maxima) {
  return HWY_DYNAMIC_DISPATCH(BlockMaxima)(logits, blocks, maxima);
}

void LogitsToWeights(float* logits, float* maxima, int64_t blocks, float lowest, float top, float scale) {
  HWY_DYNAMIC_DISPATCH(LogitsToWeights)(logits, maxima, blocks, lowest, top, scale);
}

void BlockSumsAbove(const float* weights, const float* maxima, int64_t blocks, float floor, float* sums) {
  HWY_DYNAMIC_DISPATCH(BlockSumsAbove)(weights, maxima, blocks, floor, sums);
}

}  // namespace caffe2_lite::simd
#endif
