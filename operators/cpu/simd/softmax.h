// The vector kernel of Softmax and its kin.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/lines.h"

namespace caffe2_lite::simd {

enum class SoftmaxResult : uint8_t {
  kProbabilities,  // Laid out as `x`, which `y` may be.
  kLogarithms,     // Likewise.
  kLogSumExp,      // One for each line.
};

// A tile of lines is read three times, so it should stay in a cache. This many elements pay for another thread.
constexpr int64_t kSoftmaxTileElements = 16384;
constexpr int64_t kSoftmaxTileWidth = 256;

// A group follows the one before without a gap. For kLogSumExp the lines are not empty.
void Softmax(SoftmaxResult result, const float* x, const Lines& lines, float* y);

}  // namespace caffe2_lite::simd
