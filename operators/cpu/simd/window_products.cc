#include "operators/cpu/simd/window_products.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/window_products.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/reduce_each-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// Where a tile's rows of a and of c begin. Those past the end repeat the last.
template <int kRows>
struct TileRows {
  HWY_INLINE TileRows(const WindowProduct& p, int64_t first) : count(std::min<int64_t>(kRows, p.a.rows - first)) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const int64_t row = std::min(first + i, p.a.rows - 1);
      a[i] = p.a.data + (p.a.offsets != nullptr ? p.a.offsets[row] : row * p.a.stride);
      c[i] = p.c_offsets != nullptr ? p.c_offsets[row] : row * p.c_stride;
    }
  }

  int64_t count;
  std::array<const float*, kRows> a;
  std::array<int64_t, kRows> c;
};

template <int kRows, int kCols>
HWY_FLATTEN void DotColumns(const WindowProduct p, int64_t col) {
  constexpr int kSums = RoundUp(kRows * kCols, kLanes);
  const int64_t depth = std::ssize(p.a.runs) * p.run_length;
  const Activation::Bounds bounds = p.epilogue.activation.bounds();
  std::array<float, kCols> bias = {};
  if (p.epilogue.bias != nullptr) std::copy_n(p.epilogue.bias + col, kCols, bias.begin());
  for (int64_t first = 0; first < p.a.rows; first += kRows) {
    const TileRows<kRows> rows(p, first);
    Vec sums[kSums];
#pragma GCC unroll 16
    for (Vec& sum : sums) sum = Splat(0);
    const float* filters = p.filters + col * depth;
    for (const int64_t run : p.a.runs) {
      ForEachVector(p.run_length, [&](int64_t k, auto lanes) HWY_ATTR {
        Vec w[kCols];
#pragma GCC unroll 4
        for (int j = 0; j < kCols; ++j) w[j] = lanes.Load(filters + j * depth + k);
#pragma GCC unroll 8
        for (int i = 0; i < kRows; ++i) {
          const Vec x = InRegister(lanes.Load(rows.a[i] + run + k));
#pragma GCC unroll 4
          for (int j = 0; j < kCols; ++j) sums[i * kCols + j] = hn::MulAdd(x, w[j], sums[i * kCols + j]);
        }
      });
      filters += p.run_length;
    }

    float results[kSums];
#pragma GCC unroll 16
    for (int i = 0; i < kSums; i += kLanes) Whole::Store(SumEach(sums + i), results + i);
    for (int64_t i = 0; i < rows.count; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kCols; ++j) {
        const int64_t at = rows.c[i] + col + j;
        float result = results[i * kCols + j] + bias[j];
        if (p.epilogue.residual != nullptr) result += p.epilogue.residual[at];
        p.c[at] = std::min(std::max(result, bounds.low), bounds.high);  // In this order they keep a NaN.
      }
    }
  }
}

}  // namespace

void MultiplyByDots(const WindowProduct& product) {
  for (int64_t col = 0; col < product.cols;) {
    const int64_t left = product.cols - col;
    const int64_t cols = left == 4 ? 2 : std::min<int64_t>(left, 3);
    (cols == 1 ? DotColumns<8, 1> : cols == 2 ? DotColumns<4, 2> : DotColumns<4, 3>)(product, col);
    col += cols;
  }
}

HWY_FLATTEN void MultiplyChannelwise(const WindowProduct p) {
  constexpr int kRows = 4;
  const Vec low = Splat(p.epilogue.activation.bounds().low);
  const Vec high = Splat(p.epilogue.activation.bounds().high);
  for (int64_t first = 0; first < p.a.rows; first += kRows) {
    const TileRows<kRows> rows(p, first);
    ForEachVector(p.cols, [&](int64_t j, auto lanes) HWY_ATTR {
      const Vec bias = p.epilogue.bias != nullptr ? lanes.Load(p.epilogue.bias + j) : Splat(0);
      Vec sums[kRows] = {bias, bias, bias, bias};
      for (int64_t r = 0; r < std::ssize(p.a.runs); ++r) {
        const Vec w = lanes.Load(p.filters + r * p.cols + j);
#pragma GCC unroll 4
        for (int i = 0; i < kRows; ++i) sums[i] = hn::MulAdd(lanes.Load(rows.a[i] + p.a.runs[r] + j), w, sums[i]);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        if (i >= rows.count) break;
        if (p.epilogue.residual != nullptr) sums[i] += lanes.Load(p.epilogue.residual + rows.c[i] + j);
        lanes.Store(Clip(sums[i], low, high), p.c + rows.c[i] + j);
      }
    });
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyByDots);
HWY_EXPORT(MultiplyChannelwise);

// Counted in multiply-adds of vectors for a row. The GEMM's last vector is stored under a mask.
bool DotsPay(int64_t runs, int64_t run_length, int64_t cols) {
  constexpr int64_t kCostOfASum = 8;
  constexpr int64_t kCostOfAMaskedStore = 24;
  const int64_t lanes = CurrentPanelLayout(DType::kFloat32).vector_cols;
  return cols < lanes &&
         cols * (runs * CeilDiv(run_length, lanes) + kCostOfASum) < runs * run_length + kCostOfAMaskedStore;
}

void MultiplyByDots(const WindowProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyByDots)(product); }

void MultiplyChannelwise(const WindowProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyChannelwise)(product); }

}  // namespace caffe2_lite::simd
#endif
