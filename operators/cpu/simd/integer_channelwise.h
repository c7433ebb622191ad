// Kernels on bytes that treat each channel on its own. In `windows` a row is an output pixel and a run is a tap, whose
// elements are the channels of one input pixel. They read whole vectors, and so need ByteRows::kSlack.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/integer_gemm.h"

namespace caffe2_lite::simd {

// The channels are padded with zeros to a multiple of SumBlock::kStride, and all is aligned to kAlignment.
struct DepthwiseIntegers {
  const int32_t* weights;  // [tap, channel], less their zero points.
  const int32_t* sums;     // Over the taps.
  int64_t channels;
};

// Computes the pixels [begin, end).
void Depthwise(const ByteRows& windows, int64_t begin, int64_t end, const DepthwiseIntegers& weights,
               const IntegerEpilogue& epilogue);

// `is_signed` is said of `y`.
void MaxPool(const ByteRows& windows, int64_t begin, int64_t end, int64_t channels, bool is_signed, uint8_t* y);

// y[i] = table[x[i]], where the table has 256 entries. `y` may be `x`.
void LookUp(const uint8_t* table, const uint8_t* x, int64_t count, uint8_t* y);

}  // namespace caffe2_lite::simd
