#include "operators/cpu/simd/standardize.h"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/standardize.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// Calls `body(first, count, column, lanes)` on a few rows at a time, where `count` is a compile-time constant.
template <class Body>
HWY_INLINE void ForEachStack(int64_t rows, int64_t cols, const Body& body) {
  constexpr int kStack = 8;
  const auto stack = [&](int64_t first, auto count) HWY_ATTR {
    ForEachVector(cols, [&](int64_t c, auto lanes) HWY_ATTR { body(first, count, c, lanes); });
  };
  int64_t row = 0;
  for (; row + kStack <= rows; row += kStack) stack(row, std::integral_constant<int, kStack>());
  for (; row < rows; ++row) stack(row, std::integral_constant<int, 1>());
}

}  // namespace

HWY_FLATTEN void SumColumnDeviations(const float* x, int64_t rows, int64_t cols, const ColumnDeviations to) {
  for (float* sums : {to.origin, to.sum, to.squares}) std::fill_n(sums, cols, 0.F);
  const Vec share = Splat(1 / static_cast<float>(rows));
  ForEachStack(rows, cols, [&]<class Count>(int64_t first, Count, int64_t c, auto lanes) HWY_ATTR {
    Vec mean = lanes.Load(to.origin + c);
#pragma GCC unroll 8
    for (int i = 0; i < Count::value; ++i) mean = hn::MulAdd(lanes.Load(x + (first + i) * cols + c), share, mean);
    lanes.Store(mean, to.origin + c);
  });
  ForEachStack(rows, cols, [&]<class Count>(int64_t first, Count, int64_t c, auto lanes) HWY_ATTR {
    const Vec origin = lanes.Load(to.origin + c);
    Vec sum = Splat(0);
    Vec squares = Splat(0);
#pragma GCC unroll 8
    for (int i = 0; i < Count::value; ++i) {
      const Vec deviation = lanes.Load(x + (first + i) * cols + c) - origin;
      sum += deviation;
      squares = hn::MulAdd(deviation, deviation, squares);
    }
    lanes.Store(lanes.Load(to.sum + c) + sum, to.sum + c);
    lanes.Store(lanes.Load(to.squares + c) + squares, to.squares + c);
  });
}

HWY_FLATTEN void ScaleColumns(const float* x, int64_t rows, int64_t cols, const ColumnScaling scaling,
                              const float* residual, const Activation& activation, float* y) {
  const Vec low = Splat(activation.bounds().low);
  const Vec high = Splat(activation.bounds().high);
  for (int64_t row = 0; row < rows * cols; row += cols) {
    ForEachVector(cols, [&](int64_t c, auto lanes) HWY_ATTR {
      Vec v = hn::MulAdd(lanes.Load(x + row + c) - lanes.Load(scaling.origin + c), lanes.Load(scaling.factor + c),
                         lanes.Load(scaling.shift + c));
      if (residual != nullptr) v += lanes.Load(residual + row + c);
      lanes.Store(Clip(v, low, high), y + row + c);
    });
  }
  if (!activation.only_clips()) simd::Activate(activation, y, y, rows * cols);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(SumColumnDeviations);
HWY_EXPORT(ScaleColumns);

void SumColumnDeviations(const float* x, int64_t rows, int64_t cols, const ColumnDeviations& deviations) {
  HWY_DYNAMIC_DISPATCH(SumColumnDeviations)(x, rows, cols, deviations);
}

void ScaleColumns(const float* x, int64_t rows, int64_t cols, const ColumnScaling& scaling, const float* residual,
                  const Activation& activation, float* y) {
  HWY_DYNAMIC_DISPATCH(ScaleColumns)(x, rows, cols, scaling, residual, activation, y);
}

}  // namespace caffe2_lite::simd
#endif
