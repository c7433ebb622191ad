#include "operators/cpu/simd/direct_gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/direct_gemm.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

template <class T>
class DirectMultiplier {
 public:
  static HWY_INLINE void Multiply(const DirectGemm<T>& gemm) {
    static constexpr auto kTiles = Tiles(std::make_integer_sequence<int, kTileRows * kTileVectors>());
    HWY_ALIGN T panel[kDepth * kPanelCols];
    for (int64_t first = 0; first < gemm.k; first += kDepth) {
      const int64_t depth = std::min(kDepth, gemm.k - first);
      for (int64_t col = 0; col < gemm.n; col += kPanelCols) {
        const int64_t cols = std::min(kPanelCols, gemm.n - col);
        const int64_t vectors = (cols + kCount - 1) / kCount;
        CopyPanel(gemm.b, first, depth, col, cols, panel);
        for (int64_t row = 0, rows = 0; row < gemm.m; row += rows) {
          // A last tile of a row or two would leave the multipliers idle.
          const int64_t left = gemm.m - row;
          rows = left <= kTileRows ? left : std::min<int64_t>(kTileRows, left - left / 2);
          kTiles[(rows - 1) * kTileVectors + vectors - 1](gemm, {row, col, cols, first, depth}, panel);
        }
      }
    }
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kCount = hn::MaxLanes(D());
  static constexpr int kTileRows = 6;
  static constexpr int kTileVectors = 2;
  static constexpr int64_t kPanelCols = kTileVectors * kCount;
  static constexpr int64_t kDepth = 256;

  struct Place {
    int64_t row;
    int64_t col;
    int64_t cols;
    int64_t first;  // Along the sum.
    int64_t depth;
  };

  // The panel is padded with zeros.
  static HWY_INLINE void CopyPanel(const typename DirectGemm<T>::Operand& b, int64_t first, int64_t depth, int64_t col,
                                   int64_t cols, T* panel) {
    const auto [data, row_stride, col_stride] = b;
    const T* const from = data + first * row_stride + col * col_stride;
    for (int64_t j = 0; j < cols; j += kCount) {
      const int64_t count = std::min(kCount, cols - j);
      if (count == kCount && col_stride == 1) {
        for (int64_t i = 0; i < depth; ++i)
          hn::Store(hn::LoadU(D(), from + i * row_stride + j), D(), panel + i * kPanelCols + j);
        continue;
      }
      for (int64_t i = 0; count < kCount && i < depth; ++i) hn::Store(hn::Zero(D()), D(), panel + i * kPanelCols + j);
      for (int64_t lane = j; lane < j + count; ++lane) {
        for (int64_t i = 0; i < depth; ++i) panel[i * kPanelCols + lane] = from[i * row_stride + lane * col_stride];
      }
    }
  }

  template <int kRows, int kVectors>
  static HWY_FLATTEN void Tile(const DirectGemm<T>& gemm, const Place& place, const T* panel) {
    const int64_t row_stride = gemm.a.row_stride;
    const int64_t step = gemm.a.col_stride;
    const T* const a = gemm.a.data + place.row * row_stride + place.first * step;
    V sums[kRows * kVectors];
#pragma GCC unroll 12
    for (V& sum : sums) sum = hn::Zero(D());
    for (int64_t k = 0, depth = place.depth; k < depth; ++k) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const V factor = hn::Set(D(), a[i * row_stride + k * step]);
#pragma GCC unroll 2
        for (int j = 0; j < kVectors; ++j) {
          V& sum = sums[i * kVectors + j];
          sum = hn::MulAdd(factor, hn::Load(D(), panel + k * kPanelCols + j * kCount), sum);
        }
      }
    }

    const bool adds = place.first > 0;
    const int64_t cols = place.cols;
    const int64_t c_stride = gemm.c_stride;
    T* const c = gemm.c + place.row * c_stride + place.col;
    const auto store = [&](int i) HWY_ATTR {
      T* const to = c + i / kVectors * c_stride + i % kVectors * kCount;
      hn::StoreU(adds ? hn::LoadU(D(), to) + sums[i] : sums[i], D(), to);
    };
    if (cols == kVectors * kCount) {
#pragma GCC unroll 12
      for (int i = 0; i < kRows * kVectors; ++i) store(i);
      return;
    }
    HWY_ALIGN T results[kRows * kVectors * kCount];
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i], D(), results + i * kCount);
    if constexpr (kVectors > 1) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) store(i * kVectors);
    }
    for (int64_t j = (kVectors - 1) * kCount; j < cols; ++j) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i)
        c[i * c_stride + j] = results[i * kVectors * kCount + j] + (adds ? c[i * c_stride + j] : 0);
    }
  }

  template <int... kIndices>
  static constexpr auto Tiles(std::integer_sequence<int, kIndices...> /*indices*/) {
    return std::array{&Tile<kIndices / kTileVectors + 1, kIndices % kTileVectors + 1>...};
  }
};

}  // namespace

void MultiplyFloats(const DirectGemm<float>& gemm) { DirectMultiplier<float>::Multiply(gemm); }
void MultiplyDoubles(const DirectGemm<double>& gemm) { DirectMultiplier<double>::Multiply(gemm); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyFloats);
HWY_EXPORT(MultiplyDoubles);

void Multiply(const DirectGemm<float>& gemm) { HWY_DYNAMIC_DISPATCH(MultiplyFloats)(gemm); }
void Multiply(const DirectGemm<double>& gemm) { HWY_DYNAMIC_DISPATCH(MultiplyDoubles)(gemm); }

}  // namespace caffe2_lite::simd
#endif
