// Adds the target that has VNNI and byte permutations, for this file alone.
#ifndef HWY_WANT_AVX3_DL
#define HWY_WANT_AVX3_DL
#endif

#include "operators/cpu/simd/integer_channelwise.h"

#include <algorithm>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/integer_channelwise.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// The sums of one vector of channels. Several pixels share the loads of the weights and hide the latency of each sum.
// A byte fills the low half of its word, so the high half of a weight is multiplied by zero.
template <int kPixels>
HWY_INLINE void SumTaps(const ByteRows& windows, int64_t pixel, int64_t channel, int64_t vectors,
                        const int32_t* weights, int64_t tap_stride, int32_t* to) {
  const uint8_t* rows[kPixels];
#pragma GCC unroll 8
  for (int i = 0; i < kPixels; ++i) rows[i] = windows.Row(pixel + i);
  for (int64_t c = channel; c < channel + vectors * kLanes; c += kLanes, to += kLanes) {
    Ints sums[kPixels];
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) sums[i] = SplatInt(0);
    const int32_t* tap = weights + c;
    for (const int64_t run : windows.runs) {
      const Ints weight = hn::Load(IntTag(), tap);
      tap += tap_stride;
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i)
        sums[i] = AddPairProducts(sums[i], LoadBytes(Whole(), rows[i] + run + c), weight);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) hn::Store(sums[i], IntTag(), to + i * SumBlock::kStride);
  }
}

}  // namespace

void DepthwiseOfBytes(const ByteRows& windows, int64_t begin, int64_t end, const DepthwiseIntegers& weights,
                      const IntegerEpilogue& epilogue) {
  constexpr int kPixels = 8;
  const int64_t tap_stride = RoundUp(weights.channels, SumBlock::kStride);
  alignas(kAlignment) int32_t sums[SumBlock::kMaxRows * SumBlock::kStride];
  for (int64_t first = begin; first < end; first += SumBlock::kMaxRows) {
    const int64_t pixels = std::min(SumBlock::kMaxRows, end - first);
    for (int64_t channel = 0; channel < weights.channels; channel += SumBlock::kStride) {
      const int64_t channels = std::min(SumBlock::kStride, weights.channels - channel);
      const int64_t vectors = CeilDiv(channels, kLanes);
      int64_t i = 0;
      for (; i + kPixels <= pixels; i += kPixels) {
        SumTaps<kPixels>(windows, first + i, channel, vectors, weights.weights, tap_stride,
                         sums + i * SumBlock::kStride);
      }
      for (; i < pixels; ++i) {
        SumTaps<1>(windows, first + i, channel, vectors, weights.weights, tap_stride, sums + i * SumBlock::kStride);
      }
      simd::Finish(epilogue, {sums, weights.sums + channel, first, channel, pixels, channels});
    }
  }
}

void MaxPoolOfBytes(const ByteRows& windows, int64_t begin, int64_t end, int64_t channels, bool is_signed, uint8_t* y) {
  const hn::ScalableTag<uint8_t> bytes;
  constexpr int64_t kCount = hn::MaxLanes(hn::ScalableTag<uint8_t>());
  const auto flip = hn::Set(bytes, SignFlip(is_signed));
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    const uint8_t* const window = windows.Row(pixel);
    for (int64_t c = 0; c < channels; c += kCount) {
      auto best = hn::Zero(bytes);
      for (const int64_t run : windows.runs) best = hn::Max(best, hn::LoadU(bytes, window + run + c));
      // A whole vector may spill over into pixels that are still to be written.
      const int64_t at = pixel * channels + c;
      if (at + kCount <= end * channels) {
        hn::StoreU(hn::Xor(best, flip), bytes, y + at);
      } else {
        uint8_t lanes[kCount];
        hn::StoreU(hn::Xor(best, flip), bytes, lanes);
        std::copy_n(lanes, std::min(kCount, channels - c), y + at);
      }
    }
  }
}

void LookUp(const uint8_t* table, const uint8_t* x, int64_t count, uint8_t* y) {
  int64_t i = 0;
#if C2L_TARGET_HAS_AVX512_DL
  const __m512i quarters[] = {_mm512_loadu_si512(table), _mm512_loadu_si512(table + 64),
                              _mm512_loadu_si512(table + 128), _mm512_loadu_si512(table + 192)};
  for (; i + 64 <= count; i += 64) {
    const __m512i indices = _mm512_loadu_si512(x + i);
    const __m512i low = _mm512_permutex2var_epi8(quarters[0], indices, quarters[1]);
    const __m512i high = _mm512_permutex2var_epi8(quarters[2], indices, quarters[3]);
    _mm512_storeu_si512(y + i, _mm512_mask_blend_epi8(_mm512_movepi8_mask(indices), low, high));
  }
#endif
#pragma GCC unroll 4
  for (; i < count; ++i) y[i] = table[x[i]];
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(DepthwiseOfBytes);
HWY_EXPORT(MaxPoolOfBytes);
HWY_EXPORT(LookUp);

void Depthwise(const ByteRows& windows, int64_t begin, int64_t end, const DepthwiseIntegers& weights,
               const IntegerEpilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(DepthwiseOfBytes)(windows, begin, end, weights, epilogue);
}

void MaxPool(const ByteRows& windows, int64_t begin, int64_t end, int64_t channels, bool is_signed, uint8_t* y) {
  HWY_DYNAMIC_DISPATCH(MaxPoolOfBytes)(windows, begin, end, channels, is_signed, y);
}

void LookUp(const uint8_t* table, const uint8_t* x, int64_t count, uint8_t* y) {
  HWY_DYNAMIC_DISPATCH(LookUp)(table, x, count, y);
}

}  // namespace caffe2_lite::simd
#endif
