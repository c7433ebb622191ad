#include "operators/cpu/simd/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/memory/packed_memory.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// The register tile: with a vector of b for each column and one broadcast of a, it takes 29 of 32 registers or 15
// of 16. A tile of one vector is taller, since two multipliers with a latency of four need eight sums to stay busy.
constexpr int kTileRows = 6;
constexpr int kNarrowTileRows = 8;
constexpr int kTileVectors = kRegisters / 8;
constexpr int kPanelCols = kTileVectors * kLanes;
constexpr int kCacheLine = 64;

// This many rows of a panel, and the next as many that are being fetched, stay in the L2 cache beside a block of a.
constexpr int64_t kMaxDepth = 512;
// A processor whose best is AVX2 tends to have half that cache. On a Zen 3, half the block and fetching c ahead gain
// about 4% on the benchmark models, whereas a Zen 5 loses by fetching c.
constexpr bool kHasSmallCache = HWY_TARGET == HWY_AVX2;
constexpr int64_t kBlockFloats = (kHasSmallCache ? 32 : 64) * 1024;
constexpr int64_t kMinBlockRows = (kHasSmallCache ? 16 : 32) * kTileRows;
// An activation waits for this many results, so that the latencies of its long chains overlap.
constexpr int64_t kActivatedVectors = 48;
// The multiply-adds that pay for handing work to another thread.
constexpr int64_t kMinTaskWork = 128 * 1024;

// One register tile over part of the sum.
struct Tile {
  std::array<const float*, kNarrowTileRows> a;
  std::span<const int64_t> runs;
  int64_t run_length;
  const float* b;
  int64_t panel_stride;  // For a tile that is several panels wide.
  const char* prefetch;  // The part of b that is needed next, and the bytes by which to advance for each row of b.
  int64_t prefetch_step;
  const float* bias;    // May be null.
  const float* addend;  // May be null. Laid out as c.
  float* c;
  int64_t c_stride;
  const int64_t* c_offsets;  // May be null.
  int64_t last_lanes;        // The columns in the last vector.
  Activation::Bounds bounds;
};

template <int kRows, int kVectors>
HWY_INLINE void PrefetchTile(const float* c, int64_t stride) {
#pragma GCC unroll 8
  for (int64_t i = 0, row = 0; i < kRows; ++i, row = Opaque(row + stride)) {
#pragma GCC unroll 8
    for (int j = 0; j < kVectors * kLanes; j += kCacheLine / sizeof(float)) __builtin_prefetch(c + row + j);
  }
}

template <bool kIsScattered, int kRows, int kVectors, class Last>
HWY_INLINE void StoreTile(const Tile& tile, Vec (&sums)[kRows][kVectors], Last last) {
  const Vec low = Splat(tile.bounds.low);
  const Vec high = Splat(tile.bounds.high);
  const float* const addend = tile.addend;
  float* const c = tile.c;
  const int64_t stride = tile.c_stride;
#pragma GCC unroll 8
  for (int64_t i = 0, row = 0; i < kRows; ++i, row = Opaque(row + stride)) {
    const auto store = [&](int j, auto lanes) HWY_ATTR {
      const int64_t at = (kIsScattered ? tile.c_offsets[i] : row) + j * kLanes;
      lanes.Store(Clip(addend != nullptr ? sums[i][j] + lanes.Load(addend + at) : sums[i][j], low, high), c + at);
    };
#pragma GCC unroll 8
    for (int j = 0; j < kVectors - 1; ++j) store(j, Whole());
    store(kVectors - 1, last);
  }
}

template <int kRows, int kVectors>
HWY_FLATTEN void MultiplyTile(const Tile& tile) {
  if (tile.c_offsets != nullptr) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) PrefetchTile<1, kVectors>(tile.c + tile.c_offsets[i], 0);
  } else {
    if (tile.addend != nullptr) PrefetchTile<kRows, kVectors>(tile.addend, tile.c_stride);
    if (kHasSmallCache && tile.addend != tile.c) PrefetchTile<kRows, kVectors>(tile.c, tile.c_stride);
  }

  Vec sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int j = 0; j < kVectors; ++j) {
    const float* bias = tile.bias;
    const Vec start = bias == nullptr    ? Splat(0)
                      : j < kVectors - 1 ? Whole::Load(bias + j * kLanes)
                                         : Part{tile.last_lanes}.Load(bias + j * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) sums[i][j] = start;
  }

  const float* b = tile.b;
  const char* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  const int64_t panel_stride = tile.panel_stride;
  constexpr int kRowVectors = std::min(kVectors, kTileVectors);
  for (const int64_t run : tile.runs) {
    // With few multiplications in each step, counting the steps costs 2% of a large product and 10% of a shallow one.
#if HWY_TARGET == HWY_AVX2
#pragma GCC unroll 4
#endif
    for (int64_t k = run, end = run + tile.run_length; k != end; ++k, b += kRowVectors * kLanes) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += prefetch_step;
      Vec row[kVectors];
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) {
        row[j] = hn::Load(Tag(), b + j / kRowVectors * panel_stride + j % kRowVectors * kLanes);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const Vec factor = Splat(tile.a[i][k]);
#pragma GCC unroll 8
        for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
      }
    }
  }

  if (tile.c_offsets != nullptr) {
    StoreTile<true>(tile, sums, Part{tile.last_lanes});
  } else if (tile.last_lanes == kLanes) {
    StoreTile<false>(tile, sums, Whole());
  } else {
    StoreTile<false>(tile, sums, Part{tile.last_lanes});
  }
}

// By vectors and then by rows.
template <int... kIndices>
constexpr auto TileKernels(std::integer_sequence<int, kIndices...> /*indices*/) {
  constexpr auto kVectors = [](int index) { return index / kNarrowTileRows + 1; };
  constexpr auto kRows = [](int index) {
    return index < kNarrowTileRows ? index + 1 : std::min(index % kNarrowTileRows + 1, kTileRows);
  };
  return std::array{&MultiplyTile<kRows(kIndices), kVectors(kIndices)>...};
}
constexpr auto kTileKernels = TileKernels(std::make_integer_sequence<int, kTileVectors * kNarrowTileRows>());

// A tile of one row is several panels wide, unless its loads alone keep the L2 cache busy.
constexpr int kOneRowVectors = kLanes * sizeof(float) < kCacheLine ? 8 : kTileVectors;

auto KernelFor(int64_t rows, int64_t vectors) {
  return vectors > kTileVectors ? &MultiplyTile<1, kOneRowVectors>
                                : kTileKernels[(vectors - 1) * kNarrowTileRows + rows - 1];
}

// A stretch of the sum: some whole runs, or part of one.
struct Stretch {
  std::span<const int64_t> runs;
  int64_t begin;  // Within each run.
  int64_t length;
  bool is_first;
  bool is_last;
};

// No hardware guesses where gathered rows begin.
void PrefetchRows(const LeftMatrix& a, int64_t begin, int64_t end) {
  for (int64_t row = begin; a.offsets != nullptr && row < end; ++row)
    PrefetchTile<1, 32 / kLanes>(a.data + a.offsets[row], 0);
}

// Rows [begin, end) of a times one stretch of the `cols` columns from `col` on, which is at `b`.
void MultiplyStretch(const Gemm& gemm, int64_t begin, int64_t end, int64_t col, int64_t cols, const float* b,
                     const Stretch& stretch) {
  const int64_t vectors = CeilDiv(cols, kLanes);
  const int64_t tiles = vectors == 1 ? CeilDiv(end - begin, kNarrowTileRows) : CeilDiv(end - begin, kTileRows);
  const Activation activation = stretch.is_last ? gemm.epilogue.activation : Activation();
  const float* const addend = stretch.is_first ? gemm.epilogue.residual : gemm.c;

  // The tiles share the fetching of as much again of b.
  const int64_t depth = std::ssize(stretch.runs) * stretch.length;
  const int64_t row_bytes = vectors * kLanes * int64_t{sizeof(float)};
  const float* const next = gemm.backwards && stretch.is_last
                                ? gemm.b.data + std::max<int64_t>(0, col - kPanelCols) * gemm.b.rows
                                : b + depth * vectors * kLanes;
  Tile tile = {.a = {},
               .runs = stretch.runs,
               .run_length = stretch.length,
               .b = b,
               .panel_stride = kPanelCols * gemm.b.rows,
               .prefetch = reinterpret_cast<const char*>(tiles > 1 ? next : b),
               .prefetch_step = tiles > 1 ? std::min<int64_t>(kCacheLine, CeilDiv(row_bytes, tiles)) : 0,
               .bias = stretch.is_first && gemm.epilogue.bias != nullptr ? gemm.epilogue.bias + col : nullptr,
               .addend = nullptr,
               .c = nullptr,
               .c_stride = gemm.c_stride,
               .c_offsets = nullptr,
               .last_lanes = cols - (vectors - 1) * kLanes,
               .bounds = activation.bounds()};

  // Tiles of nearly equal height: a last one of a row or two would leave the multipliers idle.
  const int64_t short_rows = (end - begin) / tiles;
  const int64_t tall_tiles = (end - begin) % tiles;
  int64_t activated = begin;
  for (int64_t index = 0, row = begin; index < tiles; ++index) {
    const int64_t rows = short_rows + (index < tall_tiles ? 1 : 0);
    for (int64_t i = 0; i < rows; ++i) {
      tile.a[i] = gemm.a.data + stretch.begin + (gemm.a.offsets ? gemm.a.offsets[row + i] : (row + i) * gemm.a.stride);
    }
    if (gemm.c_offsets != nullptr && col == 0) PrefetchRows(gemm.a, row + rows, std::min(end, row + 2 * rows));
    tile.c_offsets = gemm.c_offsets != nullptr ? gemm.c_offsets + row : nullptr;
    const int64_t at = tile.c_offsets != nullptr ? col : row * gemm.c_stride + col;
    tile.addend = addend != nullptr ? addend + at : nullptr;
    tile.c = gemm.c + at;
    KernelFor(rows, vectors)(tile);
    tile.prefetch += depth * tile.prefetch_step;
    row += rows;
    if (!activation.only_clips() && (row == end || (row - activated) * vectors >= kActivatedVectors)) {
      float* const c = gemm.c + activated * gemm.c_stride + col;
      simd::Activate(activation, c, c, cols, row - activated, gemm.c_stride);
      activated = row;
    }
  }
}

// The columns are one panel, or for one row kOneRowVectors whole vectors.
void MultiplyColumns(const Gemm& gemm, int64_t begin, int64_t end, int64_t col, int64_t cols) {
  const int64_t width = std::min<int64_t>(kPanelCols, RoundUp(cols, kLanes));
  const float* b = gemm.b.data + col * gemm.b.rows;
  if (gemm.b.rows <= kMaxDepth) {
    return MultiplyStretch(gemm, begin, end, col, cols, b,
                           {gemm.a.runs, 0, gemm.b.rows / std::ssize(gemm.a.runs), true, true});
  }
  const auto even_step = [](int64_t total, int64_t most) { return CeilDiv(total, CeilDiv(total, most)); };
  const int64_t runs = std::ssize(gemm.a.runs);
  const int64_t run_length = gemm.b.rows / runs;
  const int64_t runs_step = even_step(runs, std::max<int64_t>(1, kMaxDepth / run_length));
  const int64_t length_step = even_step(run_length, kMaxDepth);
  for (int64_t run = 0; run < runs; run += runs_step) {
    const int64_t count = std::min(runs_step, runs - run);
    for (int64_t k = 0; k < run_length; k += length_step) {
      const int64_t length = std::min(length_step, run_length - k);
      const bool is_last = run + count == runs && k + length == run_length;
      MultiplyStretch(gemm, begin, end, col, cols, b,
                      {gemm.a.runs.subspan(run, count), k, length, run + k == 0, is_last});
      b += count * length * width;
    }
  }
}

// Columns [first, last), which begin with a panel.
void MultiplyBlock(const Gemm& gemm, int64_t begin, int64_t end, int64_t first, int64_t last) {
  const int64_t wide = end - begin == 1 ? kOneRowVectors * kLanes : kPanelCols;
  const int64_t wide_steps = (last - first) / wide;
  const int64_t rest = first + wide_steps * wide;
  const int64_t steps = wide_steps + CeilDiv(last - rest, kPanelCols);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t step = gemm.backwards ? steps - 1 - i : i;
    const int64_t col = step < wide_steps ? first + step * wide : rest + (step - wide_steps) * kPanelCols;
    MultiplyColumns(gemm, begin, end, col, step < wide_steps ? wide : std::min<int64_t>(kPanelCols, last - col));
  }
}

// Copies a matrix whose rows are not contiguous.
void GatherColumns(const MatrixView& from, float* to, int64_t to_stride) {
  if (from.row_stride == 1) return simd::Transpose({from.cols, from.rows, from.col_stride, to_stride}, from.data, to);
  for (int64_t i = 0; i < from.rows; ++i) {
    for (int64_t j = 0; j < from.cols; ++j)
      to[i * to_stride + j] = from.data[i * from.row_stride + j * from.col_stride];
  }
}

}  // namespace

void Multiply(const Gemm& gemm, int threads) {
  const int64_t rows = gemm.a.rows;
  const int64_t panels = CeilDiv(gemm.b.cols, kPanelCols);
  if (rows == 0 || panels == 0) return;
  const int64_t depth = std::max<int64_t>(gemm.b.rows, 1);
  const double work = static_cast<double>(rows) * static_cast<double>(depth * gemm.b.cols);
  const auto workers = static_cast<int64_t>(std::clamp<double>(work / kMinTaskWork, 1, threads));

  // Threads share out whichever operand is larger, so that each reads only its part of it.
  const int64_t row_tiles = CeilDiv(rows, kTileRows);
  int64_t row_blocks = CeilDiv(rows, std::max(kMinBlockRows, kBlockFloats / (depth + gemm.b.cols)));
  int64_t col_blocks = 1;
  if (workers > 1 && rows < gemm.b.cols && panels >= workers) {
    col_blocks = row_tiles == 1 ? workers : panels;
  } else if (workers > 1) {
    row_blocks = std::min(row_tiles, RoundUp(row_blocks, workers));
  }

  ParallelFor(static_cast<int>(workers), row_blocks * col_blocks, [&](int64_t task, int) {
    const int64_t row_block = task % row_blocks;
    const int64_t col_block = task / row_blocks;
    const int64_t begin = row_tiles * row_block / row_blocks * kTileRows;
    const int64_t end = std::min(rows, row_tiles * (row_block + 1) / row_blocks * kTileRows);
    MultiplyBlock(gemm, begin, end, panels * col_block / col_blocks * kPanelCols,
                  std::min(gemm.b.cols, panels * (col_block + 1) / col_blocks * kPanelCols));
  });
}

PanelWidth CurrentPanelWidth() { return {kPanelCols, kLanes}; }

// Into panels of `rows` rows, from `first_row` on.
void Pack(const MatrixView& matrix, float* panels, int64_t first_row, int64_t rows) {
  static_assert(kPackedColumnGrain % kPanelCols == 0);
  for (int64_t col = 0; col < matrix.cols; col += kPanelCols) {
    const int64_t cols = std::min<int64_t>(kPanelCols, matrix.cols - col);
    const int64_t width = RoundUp(cols, kLanes);
    float* const to = panels + col * rows + first_row * width;
    const float* from = matrix.data + col * matrix.col_stride;
    if (matrix.col_stride == 1) {
      for (int64_t k = 0; k < matrix.rows; ++k) {
        ForEachVector(cols, [&](int64_t j, auto lanes) HWY_ATTR {
          Whole::Store(lanes.Load(from + k * matrix.row_stride + j), to + k * width + j);
        });
      }
    } else {
      if (cols < width) std::fill_n(to, matrix.rows * width, 0);
      GatherColumns({from, matrix.rows, cols, matrix.row_stride, matrix.col_stride}, to, width);
    }
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Multiply);
HWY_EXPORT(Pack);
HWY_EXPORT(CurrentPanelWidth);

void Multiply(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(Multiply)(gemm, threads); }

PanelWidth CurrentPanelWidth() { return HWY_DYNAMIC_DISPATCH(CurrentPanelWidth)(); }

int64_t PackedSize(int64_t rows, int64_t cols) { return CheckedMul(rows, RoundUp(cols, kAlignment / sizeof(float))); }

PackedMatrix Pack(const MatrixView& matrix, float* to) {
  HWY_DYNAMIC_DISPATCH(Pack)(matrix, to, 0, matrix.rows);
  return {to, matrix.rows, matrix.cols};
}

PackedMatrices::PackedMatrices(int64_t count, int64_t rows, int64_t cols)
    : data_(std::static_pointer_cast<float>(
          AllocatePacked(ByteSize(DType::kFloat32, {{count, PackedSize(rows, cols)}})))),
      rows_(rows),
      cols_(cols) {}

void PackedMatrices::Set(int64_t index, const MatrixView& part, int64_t row, int64_t col) {
  HWY_DYNAMIC_DISPATCH(Pack)(part, data_.get() + index * PackedSize(rows_, cols_) + col * rows_, row, rows_);
}

}  // namespace caffe2_lite::simd
#endif
