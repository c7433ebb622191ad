#include "operators/cpu/simd/normalize.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/normalize.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

namespace {

// The sum of `add(i, lanes, sum)` over a row. It keeps four sums, since one would wait on each addition.
template <class Add>
HWY_INLINE float SumRow(int64_t cols, const Add& add) {
  Vec sums[4] = {Splat(0), Splat(0), Splat(0), Splat(0)};
  int64_t at = 0;
  for (; at + 4 * kLanes <= cols; at += 4 * kLanes) {
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) sums[j] = add(at + j * kLanes, Whole(), sums[j]);
  }
  ForEachVector(cols - at, [&](int64_t i, auto lanes) HWY_ATTR { sums[0] = add(at + i, lanes, sums[0]); });
  return Sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

HWY_INLINE float SumSquares(const float* x, int64_t cols, Vec origin) {
  return SumRow(cols, [&](int64_t i, auto lanes, Vec sum) HWY_ATTR {
    const Vec deviation = lanes.Fill(lanes.Load(x + i) - origin, Splat(0));
    return hn::MulAdd(deviation, deviation, sum);
  });
}

// A long sum is taken in float32 over blocks of this many elements, and in float64 over the blocks.
constexpr int64_t kBlock = 1024;
// Rows are normalised this many at a time, pass by pass, so that their sums, roots and divisions overlap.
constexpr int64_t kRowGroup = 4;

}  // namespace

// The variance is taken about the mean, in a second pass, so that a large mean does not cancel it. The
// mean is taken about the first element, and what its rounding leaves out is kept, so equal elements come to zero.
void LayerNorm(const float* x, const float* scale, const float* bias, float epsilon, float* y, int64_t rows,
               int64_t cols) {
  const float inverse = 1 / static_cast<float>(cols);
  for (int64_t first = 0; first < rows; first += kRowGroup) {
    const int64_t count = std::min(kRowGroup, rows - first);
    float means[kRowGroup];
    float remainders[kRowGroup];
    float factors[kRowGroup];
    for (int64_t row = 0; row < count; ++row) {
      const float origin = cols > 0 ? x[row * cols] : 0;
      const auto add = [&](int64_t i, auto lanes, Vec sum) HWY_ATTR {
        return sum + lanes.Fill(lanes.Load(x + row * cols + i) - Splat(origin), Splat(0));
      };
      const float offset = SumRow(cols, add) / static_cast<float>(cols);
      means[row] = origin + offset;
      remainders[row] = offset - (means[row] - origin);
    }
    for (int64_t row = 0; row < count; ++row) {
      const float variance =
          SumSquares(x + row * cols, cols, Splat(means[row])) * inverse - remainders[row] * remainders[row];
      factors[row] = 1 / std::sqrt(std::max(variance, 0.F) + epsilon);
    }
    for (int64_t row = 0; row < count; ++row, x += cols, y += cols) {
      const Vec mean = Splat(means[row]);
      const Vec factor = Splat(factors[row]);
      const Vec remainder = Splat(remainders[row] * factors[row]);
      ForEachVector(cols, [&](int64_t i, auto lanes) HWY_ATTR {
        const Vec shift = bias != nullptr ? lanes.Load(bias + i) : Splat(0);
        lanes.Store(hn::MulAdd(hn::MulSub(lanes.Load(x + i) - mean, factor, remainder), lanes.Load(scale + i), shift),
                    y + i);
      });
    }
  }
}

Deviations SumDeviations(const float* x, int64_t count, float origin) {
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

void ScaleAbout(const float* x, float origin, float scale, float shift, float* y, int64_t count) {
  ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.Store(hn::MulAdd(lanes.Load(x + i) - Splat(origin), Splat(scale), Splat(shift)), y + i);
  });
}

void RmsNorm(const float* x, const float* scale, float epsilon, float* y, int64_t rows, int64_t cols) {
  for (int64_t row = 0; row < rows; ++row, x += cols, y += cols) {
    double squares = 0;
    for (int64_t at = 0; at < cols; at += kBlock) squares += SumSquares(x + at, std::min(kBlock, cols - at), Splat(0));
    const Vec factor = Splat(1 / std::sqrt(static_cast<float>(squares / static_cast<double>(cols)) + epsilon));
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

HWY_EXPORT(LayerNorm);
HWY_EXPORT(RmsNorm);
HWY_EXPORT(SumDeviations);
HWY_EXPORT(ScaleAbout);
HWY_EXPORT(ScaleAndShift);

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

void ScaleAbout(const float* x, float origin, float scale, float shift, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(ScaleAbout)(x, origin, scale, shift, y, count);
}

}  // namespace caffe2_lite::simd
#endif
