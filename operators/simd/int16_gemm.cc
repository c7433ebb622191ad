#include "operators/simd/int16_gemm.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/simd/int16_gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

void MultiplyPanel(const PanelProduct& product) { MultiplyPanelPlainly(product); }

#else

namespace hn = hwy::HWY_NAMESPACE;

using Sums = hn::ScalableTag<int32_t>;
using Factors = hn::ScalableTag<int16_t>;
constexpr int64_t kLanes = hn::MaxLanes(Sums());

// A tile's sums fill 12 registers, or 24 on NEON, which needs two for each.
constexpr int kTileRows = 6;
constexpr int kTileVectors = 2;
constexpr int64_t kTileColumns = kTileVectors * kLanes;

HWY_INLINE void StoreSums(hn::Vec<Sums> sums, int64_t count, int32_t* to) {
  if (count >= kLanes) return hn::StoreU(sums, Sums(), to);
  int32_t lanes[kLanes];
  hn::StoreU(sums, Sums(), lanes);
  std::copy_n(lanes, count, to);
}

template <int kRows>
void MultiplyTile(const PanelProduct& p, int64_t row, int64_t column) {
  if constexpr (kRows > 1) {
    if (p.rows - row < kRows) return MultiplyTile<kRows - 1>(p, row, column);
  }
  hn::Vec<Sums> sums[kRows * kTileVectors];
  hn::Vec<Sums> spill[kRows * kTileVectors];
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kTileVectors; ++i) sums[i] = spill[i] = hn::Zero(Sums());

  const int16_t* a = p.a + row * p.a_stride;
  const int16_t* b = p.panel + 2 * column;
  for (int64_t pair = 0; pair < p.pairs; ++pair, a += 2, b += 2 * kInt16Panel) {
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kTileVectors; ++i) {
      int32_t both = 0;
      std::memcpy(&both, a + i / kTileVectors * p.a_stride, sizeof(both));
      sums[i] =
          hn::ReorderWidenMulAccumulate(Sums(), hn::BitCast(Factors(), hn::Set(Sums(), both)),
                                        hn::LoadU(Factors(), b + i % kTileVectors * 2 * kLanes), sums[i], spill[i]);
    }
  }

#pragma GCC unroll 12
  for (int i = 0; i < kRows * kTileVectors; ++i) {
    const int64_t first = column + i % kTileVectors * kLanes;
    if (first >= p.cols) continue;
    StoreSums(hn::RearrangeToOddPlusEven(sums[i], spill[i]), p.cols - first,
              p.c + (row + i / kTileVectors) * p.c_stride + first);
  }
}

void MultiplyPanel(const PanelProduct& product) {
  for (int64_t row = 0; row < product.rows; row += kTileRows) {
    for (int64_t column = 0; column < product.cols; column += kTileColumns) {
      MultiplyTile<kTileRows>(product, row, column);
    }
  }
}

#endif

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyPanel);

void MultiplyPanel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyPanel)(product); }

void MultiplyPanelPlainly(const PanelProduct& product) {
  for (int64_t i = 0; i < product.rows; ++i) {
    uint32_t sums[kInt16Panel] = {};
    const int16_t* a = product.a + i * product.a_stride;
    const int16_t* b = product.panel;
    for (int64_t pair = 0; pair < product.pairs; ++pair, a += 2, b += 2 * kInt16Panel) {
      for (int64_t j = 0; j < kInt16Panel; ++j) sums[j] += a[0] * b[2 * j] + a[1] * b[2 * j + 1];
    }
    std::copy_n(sums, product.cols, product.c + i * product.c_stride);
  }
}

}  // namespace caffe2_lite::simd
#endif
