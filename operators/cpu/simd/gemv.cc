#include "operators/cpu/simd/gemv.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemv.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// The rows or columns of b that are read side by side. Each is met once, by all the rows of a.
constexpr int kLines = 4;

// Adds kCount contiguous rows of b, each times its factor, to c.
template <int kCount>
HWY_INLINE void AddRows(const float* factors, const float* b, int64_t stride, int64_t cols, float* c) {
  Vec splats[kCount];
#pragma GCC unroll 4
  for (int k = 0; k < kCount; ++k) splats[k] = Splat(factors[k]);
  ForEachVector(cols, [&](int64_t j, auto lanes) HWY_ATTR {
    Vec sum = lanes.Load(c + j);
#pragma GCC unroll 4
    for (int k = 0; k < kCount; ++k) sum = hn::MulAdd(splats[k], lanes.Load(b + k * stride + j), sum);
    lanes.Store(sum, c + j);
  });
}

// The products of a row with kCount contiguous columns of b.
template <int kCount>
HWY_INLINE void DotColumns(const float* row, const float* b, int64_t stride, int64_t depth, float* c) {
  Vec sums[kCount];
#pragma GCC unroll 4
  for (int j = 0; j < kCount; ++j) sums[j] = Splat(0);
  ForEachVector(depth, [&](int64_t k, auto lanes) HWY_ATTR {
    const Vec factors = lanes.Load(row + k);
#pragma GCC unroll 4
    for (int j = 0; j < kCount; ++j) sums[j] = hn::MulAdd(factors, lanes.Load(b + j * stride + k), sums[j]);
  });
#pragma GCC unroll 4
  for (int j = 0; j < kCount; ++j) c[j] = Sum(sums[j]);
}

// Calls `body(line, count, i)` for each group of b's lines and each row of a. `count` is a compile-time constant.
template <class Body>
HWY_INLINE void ForEachGroup(int64_t lines, int64_t rows, const Body& body) {
  int64_t line = 0;
  for (; line + kLines <= lines; line += kLines) {
    for (int64_t i = 0; i < rows; ++i) body(line, std::integral_constant<int, kLines>(), i);
  }
  for (; line < lines; ++line) {
    for (int64_t i = 0; i < rows; ++i) body(line, std::integral_constant<int, 1>(), i);
  }
}

}  // namespace

void Gemv(const MatrixView a, const MatrixView b, float* c, int64_t c_stride) {
  if (b.row_stride == 1 && b.col_stride != 1) {
    return ForEachGroup(b.cols, a.rows, [&](int64_t j, auto count, int64_t i) HWY_ATTR {
      DotColumns<count()>(a.data + i * a.row_stride, b.data + j * b.col_stride, b.col_stride, b.rows,
                          c + i * c_stride + j);
    });
  }
  for (int64_t i = 0; i < a.rows; ++i) std::fill_n(c + i * c_stride, b.cols, 0);
  if (b.col_stride == 1) {
    return ForEachGroup(b.rows, a.rows, [&](int64_t k, auto count, int64_t i) HWY_ATTR {
      AddRows<count()>(a.data + i * a.row_stride + k, b.data + k * b.row_stride, b.row_stride, b.cols,
                       c + i * c_stride);
    });
  }
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t k = 0; k < b.rows; ++k) {
      const float factor = a.data[i * a.row_stride + k];
      for (int64_t j = 0; j < b.cols; ++j) c[i * c_stride + j] += factor * b.data[k * b.row_stride + j * b.col_stride];
    }
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Gemv);

void Gemv(const MatrixView& a, const MatrixView& b, float* c, int64_t c_stride) {
  HWY_DYNAMIC_DISPATCH(Gemv)(a, b, c, c_stride);
}

}  // namespace caffe2_lite::simd
#endif
