// The GEMM microkernel for float32 activations and sums. A format of weights says how a panel's row becomes floats:
//
//   struct Format {
//     static constexpr int kLaneBits;
//     // From this many tiles on, the first of a pass keeps the floats, and the others read them as float32.
//     static constexpr int64_t kMinTilesToKeep;
//     static constexpr int kGemvPanels;  // In a tile of one row, if a vector is a whole cache line.
//     template <int kVectors> using Rows = ...;  // Walks down a tile's part of b. See PlainRows.
//   };
//
// The sums are the same for every format, so narrow weights give the bits that their values in float32 would.
#if defined(C2L_SIMD_GEMM_FLOAT_MICROKERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_GEMM_FLOAT_MICROKERNEL_INL_H
#undef C2L_SIMD_GEMM_FLOAT_MICROKERNEL_INL_H
#else
#define C2L_SIMD_GEMM_FLOAT_MICROKERNEL_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "operators/cpu/simd/gemm.h"
#include "operators/cpu/simd/gemm/float_results-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// A tile of one vector is taller, since two multipliers with a latency of four need eight sums to stay busy.
constexpr int kNarrowTileRows = 8;
// A tile of one row is several panels wide, unless its loads alone keep the L2 cache busy. Each panel is a stream for
// the hardware's prefetcher: on a Zen 5, four of them read float16 from memory 12% faster than one.
template <class Format>
constexpr int kOneRowVectors = kLanes * sizeof(float) < kCacheLine ? 8 : Format::kGemvPanels * kTileVectors;

// This many rows of a panel, and the next as many that are being fetched, stay in the L2 cache beside a block of a.
constexpr int64_t kMaxDepth = 512;
// Where that cache is small, so is the block.
constexpr int64_t kBlockFloats = (kHasSmallCache ? 32 : 64) * 1024;
constexpr int64_t kMinBlockRows = (kHasSmallCache ? 16 : 32) * kTileRows;

// One register tile of one pass.
struct FloatTile : ResultTile {
  std::array<const float*, kNarrowTileRows> a;
  std::span<const int64_t> runs;
  int64_t run_length;
  const std::byte* b;
  int64_t panel_bytes;  // For a tile that is several panels wide.
  const PackedMatrix* matrix;
  int64_t b_row;  // Where in that `b` lies.
  int64_t b_col;
  float* kept;  // Where to write b as floats. May be null.
};

// The Rows of a format that has `static Vec Load(const std::byte* row, int vector)`.
template <class Format, int kVectors>
class PlainRows {
 public:
  HWY_INLINE explicit PlainRows(const FloatTile& tile) : next_(tile.b), panel_bytes_(tile.panel_bytes) {}

  // Called before each row.
  HWY_INLINE void Next() { next_ += kRowBytes; }
  HWY_INLINE Vec operator()(int j) const {
    return Format::Load(next_ - kRowBytes + j / kRowVectors * panel_bytes_, j % kRowVectors);
  }

 private:
  static constexpr int kRowVectors = std::min(kVectors, kTileVectors);
  static constexpr int64_t kRowBytes = LayoutOf(Format::kLaneBits).RowBytes(kRowVectors * kLanes);

  const std::byte* next_;
  int64_t panel_bytes_;
};

template <class Format, int kRows, int kVectors>
HWY_FLATTEN void MultiplyFloatTile(const FloatTile& tile, Prefetch prefetch) {
  PrefetchResults<kRows, kVectors>(tile);
  Vec sums[kRows][kVectors];
  StartTile(tile, sums);

  // The first of several tiles is at least this tall.
  constexpr bool kMayKeep = Format::kLaneBits < 32 && kRows > kTileRows / 2;
  float* kept = tile.kept;
  typename Format::template Rows<kVectors> b(tile);
  for (const int64_t run : tile.runs) {
    // With few multiplications in each step, counting the steps costs 2% of a large product and 10% of a shallow one.
#if HWY_TARGET == HWY_AVX2
#pragma GCC unroll 4
#endif
    for (int64_t k = run, end = run + tile.run_length; k != end; ++k) {
      prefetch.Next();
      b.Next();
      Vec row[kVectors];
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) {
        row[j] = b(j);
        // A GEMV uses each vector at once, since all of them would not fit the registers.
        if constexpr (kRows == 1) sums[0][j] = hn::MulAdd(Splat(tile.a[0][k]), row[j], sums[0][j]);
      }
      if constexpr (kRows == 1) continue;
      if (kMayKeep && kept != nullptr) {
#pragma GCC unroll 16
        for (int j = 0; j < kVectors; ++j) hn::Store(row[j], Tag(), kept + j * kLanes);
        kept += kVectors * kLanes;
      }
#pragma GCC unroll 16
      for (int i = 0; i < kRows; ++i) {
        const Vec factor = Splat(tile.a[i][k]);
#pragma GCC unroll 16
        for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
      }
    }
  }
  StoreResults(tile, sums);
}

using FloatTileFunction = void (*)(const FloatTile&, Prefetch);

// By vectors and then by rows.
template <class Format, int... kIndices>
constexpr auto FloatTiles(std::integer_sequence<int, kIndices...> /*indices*/) {
  constexpr auto kVectors = [](int index) { return index / kNarrowTileRows + 1; };
  constexpr auto kRows = [](int index) {
    return index < kNarrowTileRows ? index + 1 : std::min(index % kNarrowTileRows + 1, kTileRows);
  };
  return std::array{&MultiplyFloatTile<Format, kRows(kIndices), kVectors(kIndices)>...};
}

template <class Format>
HWY_INLINE FloatTileFunction FloatTileFor(int64_t rows, int64_t vectors) {
  static constexpr auto kTiles = FloatTiles<Format>(std::make_integer_sequence<int, kTileVectors * kNarrowTileRows>());
  return vectors > kTileVectors ? &MultiplyFloatTile<Format, 1, kOneRowVectors<Format>>
                                : kTiles[(vectors - 1) * kNarrowTileRows + rows - 1];
}

// These two are in float32.cc. The memory is the calling thread's, and holds the floats of any pass.
FloatTileFunction Float32TileFor(int64_t rows, int64_t vectors);
float* KeptPanel();

template <class Format>
class FloatMicrokernel : public FloatResults {
 public:
  using Problem = Gemm;

  static constexpr MicrokernelTraits kTraits = {.lane_bits = Format::kLaneBits,
                                                .one_row_cols = kOneRowVectors<Format> * kLanes};

  static HWY_INLINE GemmShape ShapeOf(const Gemm& gemm) {
    return {.begin = 0,
            .end = gemm.a.rows,
            .runs = gemm.a.runs,
            .b = gemm.b,
            .block_rows = std::max(kMinBlockRows, kBlockFloats / std::max<int64_t>(gemm.b.rows + gemm.b.cols, 1)),
            .wants_wide_tasks = gemm.a.rows <= kTileRows,
            .backwards = gemm.backwards,
            .max_depth = kMaxDepth};
  }

  static HWY_INLINE int64_t TileCount(int64_t rows, int64_t vectors) {
    return vectors == 1 ? CeilDiv(rows, kNarrowTileRows) : CeilDiv(rows, kTileRows);
  }

  HWY_INLINE FloatMicrokernel(const Gemm& gemm, int64_t begin, int64_t end)
      : FloatResults(gemm), begin_(begin), end_(end) {
    tile_.panel_bytes = gemm.b.PanelOffset(kPanelCols);
    tile_.matrix = &gemm.b;
  }

  HWY_INLINE void Begin(const Pass& pass) {
    BeginResults(pass, tile_);
    a_ = gemm().a.data + pass.begin;
    tile_.runs = pass.runs;
    tile_.run_length = pass.length;
    tile_.b = pass.b;
    tile_.b_row = pass.b_row;
    tile_.b_col = pass.col;
    tile_.kept = kIsNarrow && pass.tiles >= Format::kMinTilesToKeep ? KeptPanel() : nullptr;
  }

  HWY_INLINE void MultiplyTile(int64_t row, int64_t rows, int64_t /*waiting*/, Prefetch prefetch) {
    const float* const a = a_;
    if (const int64_t* const offsets = gemm().a.offsets) {
      for (int64_t i = 0; i < rows; ++i) tile_.a[i] = a + offsets[row + i];
    } else {
      for (int64_t i = 0, stride = gemm().a.stride; i < rows; ++i) tile_.a[i] = a + (row + i) * stride;
    }
    if (gemm().c_offsets != nullptr && tile_.b_col == 0) PrefetchRows(row + rows, std::min(end_, row + 2 * rows));
    PlaceResults(row, tile_);
    if (kIsNarrow && tile_.kept != nullptr && row != begin_) {
      tile_.b = reinterpret_cast<const std::byte*>(tile_.kept);
      return Float32TileFor(rows, vectors())(tile_, prefetch);
    }
    FloatTileFor<Format>(rows, vectors())(tile_, prefetch);
  }

 private:
  static constexpr bool kIsNarrow = Format::kLaneBits < 32;
  static_assert(!kIsNarrow || Format::kMinTilesToKeep > 1);

  // No hardware guesses where gathered rows begin.
  HWY_INLINE void PrefetchRows(int64_t begin, int64_t end) const {
    for (int64_t row = begin; gemm().a.offsets != nullptr && row < end; ++row)
      PrefetchTile<1, 32 / kLanes>(gemm().a.data + gemm().a.offsets[row], 0);
  }

  int64_t begin_;
  int64_t end_;
  const float* a_ = nullptr;  // Of the pass.
  FloatTile tile_;
};

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
