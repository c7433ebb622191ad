#include "operators/simd/normalize.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/simd/normalize.cc"
#include <hwy/foreach_target.h>

#include "operators/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

void MaskedSoftmax(const float* x, float scale, const float* mask, float* y, int64_t cols) {
  Vec top = Splat(-std::numeric_limits<float>::infinity());
  ForEachVector(cols, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec v = hn::MulAdd(lanes.Load(x + i), Splat(scale), mask != nullptr ? lanes.Load(mask + i) : Splat(0));
    top = hn::Max(top, lanes.Fill(v, top));
    lanes.Store(v, y + i);
  });
  top = hn::MaxOfLanes(Tag(), top);
  Vec sum = Splat(0);
  ForEachVector(cols, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec e = ExpFlushed(lanes.Load(y + i) - top);
    sum += lanes.Fill(e, Splat(0));
    lanes.Store(e, y + i);
  });
  const Vec factor = Splat(1 / Sum(sum));
  ForEachVector(cols, [&](int64_t i, auto lanes) HWY_ATTR { lanes.Store(lanes.Load(y + i) * factor, y + i); });
}

// The variance is taken about the mean, in a second pass, so that a large mean does not cancel it.
void LayerNorm(const float* x, const float* scale, const float* bias, float epsilon, float* y, int64_t rows,
               int64_t cols) {
  for (int64_t row = 0; row < rows; ++row, x += cols, y += cols) {
    Vec sum = Splat(0);
    ForEachVector(cols, [&](int64_t i, auto lanes) HWY_ATTR { sum += lanes.Load(x + i); });
    const Vec mean = Splat(Sum(sum) / static_cast<float>(cols));
    Vec squares = Splat(0);
    ForEachVector(cols, [&](int64_t i, auto lanes) HWY_ATTR {
      const Vec centred = lanes.Fill(lanes.Load(x + i) - mean, Splat(0));
      squares = hn::MulAdd(centred, centred, squares);
    });
    const Vec factor = Splat(1 / std::sqrt(Sum(squares) / static_cast<float>(cols) + epsilon));
    ForEachVector(cols, [&](int64_t i, auto lanes) HWY_ATTR {
      const Vec shift = bias != nullptr ? lanes.Load(bias + i) : Splat(0);
      lanes.Store(hn::MulAdd((lanes.Load(x + i) - mean) * factor, lanes.Load(scale + i), shift), y + i);
    });
  }
}

// Each block is summed in float32, and the blocks in float64.
Deviations SumDeviations(const float* x, int64_t count, float origin) {
  constexpr int64_t kBlock = 1024;
  Deviations total;
  for (int64_t at = 0; at < count; at += kBlock) {
    Vec sum = Splat(0);
    Vec squares = Splat(0);
    ForEachVector(std::min(kBlock, count - at), [&](int64_t i, auto lanes) HWY_ATTR {
      const Vec deviation = lanes.Fill(lanes.Load(x + at + i) - Splat(origin), Splat(0));
      sum += deviation;
      squares = hn::MulAdd(deviation, deviation, squares);
    });
    total.sum += Sum(sum);
    total.squares += Sum(squares);
  }
  return total;
}

void RmsNorm(const float* x, const float* scale, float epsilon, float* y, int64_t rows, int64_t cols) {
  for (int64_t row = 0; row < rows; ++row, x += cols, y += cols) {
    const double mean_square = SumDeviations(x, cols, 0).squares / static_cast<double>(cols);
    const Vec factor = Splat(static_cast<float>(1 / std::sqrt(mean_square + epsilon)));
    ForEachVector(cols, [&](int64_t i, auto lanes)
                            HWY_ATTR { lanes.Store(lanes.Load(x + i) * factor * lanes.Load(scale + i), y + i); });
  }
}

void ScaleAndShift(const float* x, const float* scale, const float* shift, float* y, int64_t rows, int64_t cols) {
  for (int64_t row = 0; row < rows; ++row, x += cols, y += cols) {
    ForEachVector(cols, [&](int64_t i, auto lanes) HWY_ATTR {
      lanes.Store(hn::MulAdd(lanes.Load(x + i), lanes.Load(scale + i), lanes.Load(shift + i)), y + i);
    });
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MaskedSoftmax);
HWY_EXPORT(LayerNorm);
HWY_EXPORT(RmsNorm);
HWY_EXPORT(SumDeviations);
HWY_EXPORT(ScaleAndShift);

void Softmax(const float* x, float* y, int64_t rows, int64_t cols) {
  for (int64_t row = 0; row < rows; ++row) MaskedSoftmax(x + row * cols, 1, nullptr, y + row * cols, cols);
}

void MaskedSoftmax(const float* x, float scale, const float* mask, float* y, int64_t cols) {
  HWY_DYNAMIC_DISPATCH(MaskedSoftmax)(x, scale, mask, y, cols);
}

void LayerNorm(const float* x, const float* scale, const float* bias, float epsilon, float* y, int64_t rows,
               int64_t cols) {
  HWY_DYNAMIC_DISPATCH(LayerNorm)(x, scale, bias, epsilon, y, rows, cols);
}

void RmsNorm(const float* x, const float* scale, float epsilon, float* y, int64_t rows, int64_t cols) {
  HWY_DYNAMIC_DISPATCH(RmsNorm)(x, scale, epsilon, y, rows, cols);
}

Deviations SumDeviations(const float* x, int64_t count, float origin) {
  return HWY_DYNAMIC_DISPATCH(SumDeviations)(x, count, origin);
}

void ScaleAndShift(const float* x, const float* scale, const float* shift, float* y, int64_t rows, int64_t cols) {
  HWY_DYNAMIC_DISPATCH(ScaleAndShift)(x, scale, shift, y, rows, cols);
}

}  // namespace caffe2_lite::simd
#endif
