#include "operators/simd/pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/simd/pool.cc"
#include <hwy/foreach_target.h>

#include "operators/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

template <class Fold>
HWY_INLINE void Accumulate(const float* x, int64_t count, int64_t stride, float* y, int64_t channels,
                           const Fold& fold) {
  ForEachVector(channels, [&](int64_t c, auto lanes) HWY_ATTR {
    Vec result = lanes.Load(y + c);
    for (int64_t i = 0; i < count; ++i) result = fold(result, lanes.Load(x + i * stride + c));
    lanes.Store(result, y + c);
  });
}

void AccumulateMax(const float* x, int64_t count, int64_t stride, float* y, int64_t channels) {
  Accumulate(x, count, stride, y, channels,
             [](Vec best, Vec v) HWY_ATTR { return hn::IfThenElse(hn::IsNaN(v), v, AtLeast(best, v)); });
}

void AccumulateSum(const float* x, int64_t count, int64_t stride, float* y, int64_t channels) {
  Accumulate(x, count, stride, y, channels, [](Vec sum, Vec v) HWY_ATTR { return sum + v; });
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(AccumulateMax);
HWY_EXPORT(AccumulateSum);

void AccumulateMax(const float* x, int64_t count, int64_t stride, float* y, int64_t channels) {
  HWY_DYNAMIC_DISPATCH(AccumulateMax)(x, count, stride, y, channels);
}

void AccumulateSum(const float* x, int64_t count, int64_t stride, float* y, int64_t channels) {
  HWY_DYNAMIC_DISPATCH(AccumulateSum)(x, count, stride, y, channels);
}

}  // namespace caffe2_lite::simd
#endif
