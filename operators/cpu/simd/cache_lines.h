#pragma once

#include <cstdint>

#include "caffe2_lite/base/shape.h"

namespace caffe2_lite::simd {

constexpr int kLineFloats = 16;

// Room for so many floats in an odd number of cache lines. Rows that far apart stay out of each other's cache sets.
constexpr int64_t StaggeredStride(int64_t floats) { return (CeilDiv(floats, kLineFloats) | 1) * kLineFloats; }

}  // namespace caffe2_lite::simd
