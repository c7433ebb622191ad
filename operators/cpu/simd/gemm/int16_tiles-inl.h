// The register tiles of the int16 GEMM. Each sums one segment in int32, and scales the sums to float32.
#if defined(C2L_SIMD_GEMM_INT16_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_GEMM_INT16_TILES_INL_H
#undef C2L_SIMD_GEMM_INT16_TILES_INL_H
#else
#define C2L_SIMD_GEMM_INT16_TILES_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "operators/cpu/simd/dot-inl.h"
#include "operators/cpu/simd/gemm/float_results-inl.h"
#include "operators/cpu/simd/int16_rows.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// As for float16, a GEMV reads four panels at once.
constexpr int kInt16GemvVectors = 4 * kTileVectors;
// With two words of each operand in hand, a taller tile would not fit the registers.
constexpr int kCrossedRows = 4;

struct Int16Tile : ResultTile {
  const int32_t* a;
  int64_t a_stride;
  const float* a_scales;
  const int32_t* b;
  int64_t panel_words;  // For a tile that is several panels wide.
  const float* b_scales;
  int64_t depth;
  const int32_t* a_crosses;
  const int32_t* b_crosses;  // Null if no tile is to cross its words.
};

template <int kRows, int kVectors>
HWY_INLINE void ScaleAndStore(const Int16Tile& tile, const Ints (&sums)[kRows][kVectors]) {
  Vec bias[1][kVectors];
  StartTile(tile, bias);
  Vec results[kRows][kVectors];
#pragma GCC unroll 16
  for (int j = 0; j < kVectors; ++j) {
    const Vec scales = Whole::Load(tile.b_scales + j * kLanes);
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i)
      results[i][j] = hn::MulAdd(hn::ConvertTo(Tag(), sums[i][j]) * scales, Splat(tile.a_scales[i]), bias[0][j]);
  }
  StoreResults(tile, results);
}

template <bool kDot, int kRows, int kVectors>
HWY_FLATTEN void MultiplyInt16Tile(const Int16Tile& tile, Prefetch prefetch) {
  constexpr int kRowVectors = std::min(kVectors, kTileVectors);
  PrefetchResults<kRows, kVectors>(tile);
  const int32_t* a[kRows];
  Ints sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
    a[i] = tile.a + Opaque(i * tile.a_stride);
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) sums[i][j] = SplatInt(0);
  }

  const int32_t* b = tile.b;
  const int64_t panel_words = tile.panel_words;
  // The tile takes every register of AVX2, and GCC spills some if it unrolls this.
#pragma GCC unroll 1
  for (int64_t k = 0, depth = tile.depth; k != depth; ++k, b += kRowVectors * kLanes) {
    prefetch.Next();
    Ints row[kVectors];
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) {
      row[j] = hn::Load(IntTag(), b + j / kRowVectors * panel_words + j % kRowVectors * kLanes);
      // A GEMV uses each vector at once, since all of them would not fit the registers.
      if constexpr (kRows == 1) AccumulatePairProducts<kDot>(sums[0][j], SplatInt(a[0][k]), row[j]);
    }
    if constexpr (kRows == 1) continue;
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) AccumulatePairProducts<kDot>(sums[i], SplatInt(a[i][k]), row);
  }
  ScaleAndStore(tile, sums);
}

#if HWY_TARGET == HWY_AVX2

// The same as MultiplyInt16Tile for a whole panel, by Winograd's inner product: see int16-inl.h.
template <int kRows>
HWY_FLATTEN void MultiplyCrossedTile(const Int16Tile& tile, Prefetch prefetch) {
  PrefetchResults<kRows, kTileVectors>(tile);
  const int32_t* a[kRows];
  Ints sums[kRows][kTileVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
    a[i] = tile.a + Opaque(i * tile.a_stride);
#pragma GCC unroll 16
    for (int j = 0; j < kTileVectors; ++j)
      sums[i][j] = SplatInt(-tile.a_crosses[i]) - hn::Load(IntTag(), tile.b_crosses + j * kLanes);
  }

  prefetch.step *= 2;
  const auto* b = reinterpret_cast<const __m256i*>(tile.b);
#pragma GCC unroll 1
  for (int64_t k = 0, depth = tile.depth; k != depth; k += 2, b += 2 * kTileVectors) {
    prefetch.Next();
    const __m256i left0 = b[0], right0 = b[1], left1 = b[2], right1 = b[3];
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      __m256i left = sums[i][0].raw, right = sums[i][1].raw;
      __m256i a0 = SplatInt(a[i][k]).raw, a1 = SplatInt(a[i][k + 1]).raw;
      __m256i s, t;
      asm volatile(
          "vpaddw %[left1], %[a0], %[s];   vpaddw %[left0], %[a1], %[t];"
          "vpaddw %[right1], %[a0], %[a0]; vpaddw %[right0], %[a1], %[a1];"
          "vpmaddwd %[t], %[s], %[s];      vpmaddwd %[a1], %[a0], %[a0];"
          "vpaddd %[s], %[left], %[left];  vpaddd %[a0], %[right], %[right]"
          : [left] "+x"(left), [right] "+x"(right), [a0] "+&x"(a0), [a1] "+&x"(a1), [s] "=&x"(s), [t] "=&x"(t)
          : [left0] "x"(left0), [right0] "x"(right0), [left1] "x"(left1), [right1] "x"(right1));
      sums[i][0] = Ints{left};
      sums[i][1] = Ints{right};
    }
  }
  ScaleAndStore(tile, sums);
}

#endif

// By vectors and then by rows, and last the GEMV's.
template <bool kDot, int... kIndices>
constexpr auto Int16Tiles(std::integer_sequence<int, kIndices...> /*indices*/) {
  return std::array{&MultiplyInt16Tile<kDot, kIndices % kTileRows + 1, kIndices / kTileRows + 1>...,
                    &MultiplyInt16Tile<kDot, 1, kInt16GemvVectors>};
}

#if C2L_TARGET_HAS_AVX2

HWY_INLINE auto Int16TileFor([[maybe_unused]] const Int16Tile& tile, int64_t rows, int64_t vectors, bool uses_dot) {
#if HWY_TARGET == HWY_AVX2
  if (const int32_t* const crosses = tile.a_crosses;
      tile.b_crosses != nullptr && vectors == kTileVectors && rows >= kCrossedRows - 1 &&
      std::min({crosses[0], crosses[1], crosses[2], crosses[rows - 1]}) != Int16Rows::kNoCross) {
    return rows == kCrossedRows ? &MultiplyCrossedTile<kCrossedRows> : &MultiplyCrossedTile<kCrossedRows - 1>;
  }
#endif
  constexpr auto kIndices = std::make_integer_sequence<int, kTileVectors * kTileRows>();
  static constexpr std::array kTiles = {Int16Tiles<false>(kIndices), Int16Tiles<true>(kIndices)};
  return kTiles[uses_dot ? 1 : 0][std::min<int64_t>(vectors - 1, kTileVectors) * kTileRows + rows - 1];
}

#endif

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
