// Vector kernels for windows over pixels whose channels are contiguous.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// Each folds `count` pixels that begin `stride` floats apart into the `channels` values at `y`. A NaN wins a maximum.
void AccumulateMax(const float* x, int64_t count, int64_t stride, float* y, int64_t channels);
void AccumulateSum(const float* x, int64_t count, int64_t stride, float* y, int64_t channels);

}  // namespace caffe2_lite::simd
