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
#include "operators/cpu/simd/gemm/driver-inl.h"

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
// A processor whose best is AVX2 tends to have half that cache. On a Zen 3, half the block and fetching c ahead gain
// about 4% on the benchmark models, whereas a Zen 5 loses by fetching c.
constexpr bool kHasSmallCache = HWY_TARGET == HWY_AVX2;
constexpr int64_t kBlockFloats = (kHasSmallCache ? 32 : 64) * 1024;
constexpr int64_t kMinBlockRows = (kHasSmallCache ? 16 : 32) * kTileRows;
// An activation waits for this many results, so that the latencies of its long chains overlap.
constexpr int64_t kActivatedVectors = 48;

// One register tile of one pass.
struct FloatTile {
  std::array<const float*, kNarrowTileRows> a;
  std::span<const int64_t> runs;
  int64_t run_length;
  const std::byte* b;
  int64_t panel_bytes;  // For a tile that is several panels wide.
  const PackedMatrix* matrix;
  int64_t b_row;  // Where in that `b` lies.
  int64_t b_col;
  float* kept;          // Where to write b as floats. May be null.
  const float* bias;    // May be null.
  const float* addend;  // May be null. Laid out as c.
  float* c;
  int64_t c_stride;
  const int64_t* c_offsets;  // May be null.
  int64_t last_lanes;        // The columns in the last vector.
  Activation::Bounds bounds;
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

// Where rows are not aligned, the line with which each begins came with the tile to its left.
template <int kRows, int kVectors>
HWY_INLINE void PrefetchTile(const float* c, int64_t stride) {
#pragma GCC unroll 16
  for (int64_t i = 0, row = 0; i < kRows; ++i, row = Opaque(row + stride)) {
#pragma GCC unroll 16
    for (int j = kVectors * kLanes - 1; j >= 0; j -= kCacheLine / static_cast<int>(sizeof(float)))
      __builtin_prefetch(c + row + j);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void StartTile(const FloatTile& tile, Vec (&sums)[kRows][kVectors]) {
#pragma GCC unroll 16
  for (int j = 0; j < kVectors; ++j) {
    const float* bias = tile.bias;
    const Vec start = bias == nullptr    ? Splat(0)
                      : j < kVectors - 1 ? Whole::Load(bias + j * kLanes)
                                         : Part{tile.last_lanes}.Load(bias + j * kLanes);
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) sums[i][j] = start;
  }
}

template <bool kIsScattered, int kRows, int kVectors, class Last>
HWY_INLINE void StoreTile(const FloatTile& tile, Vec (&sums)[kRows][kVectors], Last last) {
  const Vec low = Splat(tile.bounds.low);
  const Vec high = Splat(tile.bounds.high);
  const float* const addend = tile.addend;
  float* const c = tile.c;
  const int64_t stride = tile.c_stride;
#pragma GCC unroll 16
  for (int64_t i = 0, row = 0; i < kRows; ++i, row = Opaque(row + stride)) {
    const auto store = [&](int j, auto lanes) HWY_ATTR {
      const int64_t at = (kIsScattered ? tile.c_offsets[i] : row) + j * kLanes;
      lanes.Store(Clip(addend != nullptr ? sums[i][j] + lanes.Load(addend + at) : sums[i][j], low, high), c + at);
    };
#pragma GCC unroll 16
    for (int j = 0; j < kVectors - 1; ++j) store(j, Whole());
    store(kVectors - 1, last);
  }
}

// These two are for a tile whose rows are `c_stride` apart.
template <int kRows, int kVectors>
HWY_INLINE void PrefetchStridedTile(const FloatTile& tile) {
  if (tile.addend != nullptr) PrefetchTile<kRows, kVectors>(tile.addend, tile.c_stride);
  if (kHasSmallCache && tile.addend != tile.c) PrefetchTile<kRows, kVectors>(tile.c, tile.c_stride);
}

template <int kRows, int kVectors>
HWY_INLINE void StoreStridedTile(const FloatTile& tile, Vec (&sums)[kRows][kVectors]) {
  if (tile.last_lanes == kLanes) {
    StoreTile<false>(tile, sums, Whole());
  } else {
    StoreTile<false>(tile, sums, Part{tile.last_lanes});
  }
}

template <class Format, int kRows, int kVectors>
HWY_FLATTEN void MultiplyFloatTile(const FloatTile& tile, Prefetch prefetch) {
  if (tile.c_offsets != nullptr) {
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      PrefetchTile<1, kVectors>(tile.c + tile.c_offsets[i], 0);
      if (tile.addend != nullptr) PrefetchTile<1, kVectors>(tile.addend + tile.c_offsets[i], 0);
    }
  } else {
    PrefetchStridedTile<kRows, kVectors>(tile);
  }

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

  if (tile.c_offsets == nullptr) {
    StoreStridedTile(tile, sums);
  } else if (tile.last_lanes == kLanes) {
    StoreTile<true>(tile, sums, Whole());
  } else {
    StoreTile<true>(tile, sums, Part{tile.last_lanes});
  }
}

// The part of the epilogue that does not happen in registers, for rows that are `c_stride` apart from `at` on.
HWY_INLINE void FinishEvenRows(const Gemm& gemm, int64_t at, int64_t rows, int64_t col, int64_t cols) {
  float* c = gemm.c + at + col;
  const Epilogue epilogue = gemm.epilogue.At(col, at + col);
  if (!epilogue.activation.only_clips()) simd::Activate(epilogue.activation, c, c, cols, rows, gemm.c_stride);
  if (epilogue.gate == nullptr) return;
  for (const float* gate = epilogue.gate; rows > 0; --rows, c += gemm.c_stride, gate += gemm.c_stride)
    ForEachVector(
        cols, [&](int64_t j, auto lanes) HWY_ATTR { lanes.Store(lanes.Load(c + j) * lanes.Load(gate + j), c + j); });
}

// The same for any rows.
HWY_INLINE void FinishRows(const Gemm& gemm, int64_t begin, int64_t end, int64_t col, int64_t cols) {
  const int64_t* const offsets = gemm.c_offsets;
  for (int64_t next = end; begin < end; begin = next) {
    if (offsets != nullptr) {
      for (next = begin + 1; next < end && offsets[next] == offsets[next - 1] + gemm.c_stride;) ++next;
    }
    FinishEvenRows(gemm, offsets != nullptr ? offsets[begin] : begin * gemm.c_stride, next - begin, col, cols);
  }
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
class FloatMicrokernel {
 public:
  using Problem = Gemm;

  static constexpr MicrokernelTraits kTraits = {
      .lane_bits = Format::kLaneBits, .max_depth = kMaxDepth, .one_row_cols = kOneRowVectors<Format> * kLanes};

  static HWY_INLINE GemmShape ShapeOf(const Gemm& gemm) {
    return {.begin = 0,
            .end = gemm.a.rows,
            .runs = gemm.a.runs,
            .b = gemm.b,
            .block_rows = std::max(kMinBlockRows, kBlockFloats / std::max<int64_t>(gemm.b.rows + gemm.b.cols, 1)),
            .wants_wide_tasks = gemm.a.rows <= kTileRows,
            .backwards = gemm.backwards};
  }

  static HWY_INLINE int64_t TileCount(int64_t rows, int64_t vectors) {
    return vectors == 1 ? CeilDiv(rows, kNarrowTileRows) : CeilDiv(rows, kTileRows);
  }

  HWY_INLINE FloatMicrokernel(const Gemm& gemm, int64_t begin, int64_t end) : gemm_(gemm), begin_(begin), end_(end) {
    tile_.panel_bytes = gemm.b.PanelOffset(kPanelCols);
    tile_.matrix = &gemm.b;
    tile_.c_stride = gemm.c_stride;
  }

  HWY_INLINE void Begin(const Pass& pass) {
    const bool is_first = pass.b_row == 0;
    a_ = gemm_.a.data + pass.begin;
    cols_ = pass.cols;
    vectors_ = pass.vectors;
    addend_ = is_first ? gemm_.epilogue.residual : gemm_.c;
    activates_ = pass.is_last && (!gemm_.epilogue.activation.only_clips() || gemm_.epilogue.gate != nullptr);
    tile_.runs = pass.runs;
    tile_.run_length = pass.length;
    tile_.b = pass.b;
    tile_.b_row = pass.b_row;
    tile_.b_col = pass.col;
    tile_.kept = kIsNarrow && pass.tiles >= Format::kMinTilesToKeep ? KeptPanel() : nullptr;
    tile_.bias = is_first && gemm_.epilogue.bias != nullptr ? gemm_.epilogue.bias + pass.col : nullptr;
    tile_.last_lanes = pass.cols - (pass.vectors - 1) * kLanes;
    tile_.bounds = (pass.is_last ? gemm_.epilogue.activation : Activation()).bounds();
  }

  // The bias, the residual and clipping happen in registers.
  HWY_INLINE void MultiplyTile(int64_t row, int64_t rows, int64_t /*waiting*/, Prefetch prefetch) {
    const float* const a = a_;
    if (const int64_t* const offsets = gemm_.a.offsets) {
      for (int64_t i = 0; i < rows; ++i) tile_.a[i] = a + offsets[row + i];
    } else {
      for (int64_t i = 0, stride = gemm_.a.stride; i < rows; ++i) tile_.a[i] = a + (row + i) * stride;
    }
    const bool is_scattered = gemm_.c_offsets != nullptr;
    if (is_scattered && tile_.b_col == 0) PrefetchRows(row + rows, std::min(end_, row + 2 * rows));
    tile_.c_offsets = is_scattered ? gemm_.c_offsets + row : nullptr;
    const int64_t at = (is_scattered ? 0 : row * gemm_.c_stride) + tile_.b_col;
    tile_.addend = addend_ != nullptr ? addend_ + at : nullptr;
    tile_.c = gemm_.c + at;
    if (kIsNarrow && tile_.kept != nullptr && row != begin_) {
      tile_.b = reinterpret_cast<const std::byte*>(tile_.kept);
      return Float32TileFor(rows, vectors_)(tile_, prefetch);
    }
    FloatTileFor<Format>(rows, vectors_)(tile_, prefetch);
  }

  HWY_INLINE bool IsEpilogueDue(int64_t waiting) const { return activates_ && waiting * vectors_ >= kActivatedVectors; }

  HWY_INLINE void ApplyEpilogue(int64_t begin, int64_t end) const {
    if (activates_) FinishRows(gemm_, begin, end, tile_.b_col, cols_);
  }

 private:
  static constexpr bool kIsNarrow = Format::kLaneBits < 32;
  static_assert(!kIsNarrow || Format::kMinTilesToKeep > 1);

  // No hardware guesses where gathered rows begin.
  HWY_INLINE void PrefetchRows(int64_t begin, int64_t end) const {
    for (int64_t row = begin; gemm_.a.offsets != nullptr && row < end; ++row)
      PrefetchTile<1, 32 / kLanes>(gemm_.a.data + gemm_.a.offsets[row], 0);
  }

  const Gemm& gemm_;
  int64_t begin_;
  int64_t end_;
  // Of the pass.
  const float* a_ = nullptr;
  int64_t cols_ = 0;
  int64_t vectors_ = 0;
  const float* addend_ = nullptr;
  bool activates_ = false;
  FloatTile tile_;
};

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
