// The one GEMM driver. It cuts the result into blocks for threads and caches, walks the panels and their depth, cuts
// rows into register tiles, prefetches the weights, and says when the epilogue runs. It does no arithmetic, and knows
// of the weights only their PanelLayout. The rest comes from a microkernel:
//
//   class Microkernel {
//     using Problem = ...;  // The operands and the epilogue.
//     static constexpr MicrokernelTraits kTraits;
//     static GemmShape ShapeOf(const Problem&);
//
//     Microkernel(const Problem&, int64_t begin, int64_t end);   // On the thread that takes these rows.
//     int64_t TileCount(int64_t rows, int64_t vectors) const;
//     void Begin(const Pass&);
//     // Rows [row, row + rows), which follow `waiting` rows that have not had their epilogue.
//     void MultiplyTile(int64_t row, int64_t rows, int64_t waiting, Prefetch);
//     bool IsEpilogueDue(int64_t waiting) const;
//     void ApplyEpilogue(int64_t begin, int64_t end);            // It gets every row of every pass once.
//   };
//
// float_microkernel-inl.h has the one for float32 activations, int16.cc the one that rounds them to int16,
// ../integer_gemm.cc the one for 8-bit activations, and ../rounded_gemm.cc the one for those that are int8 by blocks.
#if defined(C2L_SIMD_GEMM_DRIVER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_GEMM_DRIVER_INL_H
#undef C2L_SIMD_GEMM_DRIVER_INL_H
#else
#define C2L_SIMD_GEMM_DRIVER_INL_H
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/packed_matrix.h"
#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// The register tile: with a vector of b for each column and one broadcast of a, it takes 29 of 32 registers or 15
// of 16.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kRegisters / 8;
constexpr int kPanelCols = kTileVectors * kLanes;
constexpr int kCacheLine = 64;
static_assert(kPackedColumnGrain % kPanelCols == 0);
// The multiply-adds of lanes that take a microsecond or two, and so pay for handing work to another thread.
constexpr int64_t kMinTaskWork = 128 * 1024;

constexpr PanelLayout LayoutOf(int lane_bits) { return {kPanelCols, kLanes, lane_bits}; }

struct MicrokernelTraits {
  int lane_bits;
  // A tile of one row, as in a GEMV, may be several panels wide.
  int64_t one_row_cols = kPanelCols;
  // Whether a pass of only one tile prefetches too.
  bool one_tile_prefetches = false;
  // Spare tasks, of at least so many rows, let a thread take over from a slower one.
  int64_t tasks_per_worker = 0;
  int64_t min_task_rows = 1;
  // With this many rows for each, threads share out the rows even if b is the larger operand.
  int64_t own_rows = std::numeric_limits<int64_t>::max();
};

// What the driver needs to know of one GEMM.
struct GemmShape {
  int64_t begin;  // The rows of a, and of the result.
  int64_t end;
  std::span<const int64_t> runs;  // Of a row of a. They have equal shares of b's rows.
  const PackedMatrix& b;
  int64_t block_rows;     // The most that stay in the L2 cache while the panels pass.
  bool wants_wide_tasks;  // Each thread should take its panels in one task.
  bool backwards = false;
  // The rows of a panel that one pass takes. A deeper panel takes several, each of which adds to the one before.
  int64_t max_depth = std::numeric_limits<int64_t>::max();
};

// All the rows of a block times a stretch of one panel: some whole runs, or part of one.
struct Pass {
  int64_t depth() const { return std::ssize(runs) * length; }

  int64_t col;
  int64_t cols;
  std::span<const int64_t> runs;
  int64_t begin;  // Within each run, counted in rows of b.
  int64_t length;
  int64_t b_row;  // The first.
  bool is_last;
  // These follow from the rest.
  int64_t vectors = 0;
  int64_t tiles = 0;
  const std::byte* b = nullptr;
};

// The part of b that is needed next. A tile calls Next for each row of b.
struct Prefetch {
  HWY_INLINE void Next() {
    __builtin_prefetch(address, 0, 2);
    address += step;
  }

  const std::byte* address;
  int64_t step;
};

// Cuts rows into tiles of nearly equal height, the taller ones first. A last one of a row or two would leave the
// multipliers idle.
class TileHeights {
 public:
  HWY_INLINE TileHeights(int64_t rows, int64_t tiles) : short_rows_(rows / tiles), tall_tiles_(rows % tiles) {}

  HWY_INLINE int64_t Next() { return short_rows_ + (tall_tiles_-- > 0 ? 1 : 0); }

 private:
  int64_t short_rows_;
  int64_t tall_tiles_;
};

// One thread's rows.
template <class Microkernel>
class GemmBlock {
 public:
  HWY_INLINE GemmBlock(const typename Microkernel::Problem& problem, const GemmShape& shape, int64_t begin, int64_t end)
      : shape_(shape), begin_(begin), end_(end), kernel_(problem, begin, end) {}

  // Columns [first, last), which begin with a panel.
  HWY_INLINE void Multiply(int64_t first, int64_t last) {
    const int64_t wide = end_ - begin_ == 1 ? kTraits.one_row_cols : kPanelCols;
    const int64_t wide_steps = (last - first) / wide;
    const int64_t rest = first + wide_steps * wide;
    const int64_t steps = wide_steps + CeilDiv(last - rest, kPanelCols);
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t step = shape_.backwards ? steps - 1 - i : i;
      const int64_t col = step < wide_steps ? first + step * wide : rest + (step - wide_steps) * kPanelCols;
      MultiplyPanel(col, step < wide_steps ? wide : std::min<int64_t>(kPanelCols, last - col));
    }
  }

 private:
  static constexpr MicrokernelTraits kTraits = Microkernel::kTraits;
  static constexpr PanelLayout kLayout = LayoutOf(kTraits.lane_bits);

  // The passes depend only on the runs, and so does the order of each sum.
  HWY_INLINE void MultiplyPanel(int64_t col, int64_t cols) {
    const int64_t runs = std::ssize(shape_.runs);
    const int64_t run_length = shape_.b.rows / runs;
    if (shape_.b.rows <= shape_.max_depth) return Run({col, cols, shape_.runs, 0, run_length, 0, true});
    const auto even_step = [](int64_t total, int64_t most) { return CeilDiv(total, CeilDiv(total, most)); };
    const int64_t runs_step = even_step(runs, std::max<int64_t>(1, shape_.max_depth / run_length));
    const int64_t length_step = even_step(run_length, shape_.max_depth);
    for (int64_t run = 0, b_row = 0; run < runs; run += runs_step) {
      const int64_t count = std::min(runs_step, runs - run);
      for (int64_t k = 0; k < run_length; k += length_step) {
        const int64_t length = std::min(length_step, run_length - k);
        Run({col, cols, shape_.runs.subspan(run, count), k, length, b_row, b_row + count * length == shape_.b.rows});
        b_row += count * length;
      }
    }
  }

  HWY_INLINE void Run(Pass pass) {
    const PackedMatrix& b = shape_.b;
    const int64_t row_bytes = kLayout.RowBytes(std::min<int64_t>(kPanelCols, pass.cols));
    pass.vectors = CeilDiv(pass.cols, kLanes);
    pass.tiles = kernel_.TileCount(end_ - begin_, pass.vectors);
    pass.b = b.data + kLayout.PanelOffset(pass.col, b.rows + b.padding) + pass.b_row * row_bytes;

    // The tiles share the fetching of as much again of b.
    Prefetch prefetch = {pass.b, 0};
    if (pass.tiles > 1 || kTraits.one_tile_prefetches) {
      prefetch = {shape_.backwards && pass.is_last ? b.data + b.PanelOffset(std::max<int64_t>(0, pass.col - kPanelCols))
                                                   : pass.b + pass.depth() * row_bytes,
                  std::min<int64_t>(kCacheLine, CeilDiv(row_bytes, pass.tiles))};
    }

    kernel_.Begin(pass);
    const int64_t end = end_;
    const int64_t tile_prefetches = pass.depth() * prefetch.step;
    TileHeights heights(end - begin_, pass.tiles);
    for (int64_t row = begin_, finished = row; row < end; prefetch.address += tile_prefetches) {
      const int64_t rows = heights.Next();
      kernel_.MultiplyTile(row, rows, row - finished, prefetch);
      row += rows;
      if (row == end || kernel_.IsEpilogueDue(row - finished)) kernel_.ApplyEpilogue(std::exchange(finished, row), row);
    }
  }

  const GemmShape& shape_;
  int64_t begin_;
  int64_t end_;
  Microkernel kernel_;
};

// Calls `body(begin, end, first, last)` on blocks of rows and of columns that cover the result. Work is split by output
// and never along a sum, so `threads` changes no bit.
template <class Microkernel, class Body>
HWY_INLINE void ForEachGemmBlock(const GemmShape& shape, int threads, const Body& body) {
  constexpr MicrokernelTraits kTraits = Microkernel::kTraits;
  const int64_t rows = shape.end - shape.begin;
  const int64_t cols = shape.b.cols;
  const int64_t panels = CeilDiv(cols, kPanelCols);
  if (rows == 0 || panels == 0) return;
  const double work = static_cast<double>(rows) * static_cast<double>(shape.b.rows * cols);
  const auto workers = static_cast<int64_t>(std::clamp<double>(work / kMinTaskWork, 1, threads));

  // Threads share out whichever operand is larger, so that each reads only its part of it.
  const int64_t row_tiles = CeilDiv(rows, kTileRows);
  int64_t row_blocks = CeilDiv(rows, shape.block_rows);
  int64_t col_blocks = 1;
  if (workers > 1) {
    const bool by_columns = rows < cols && panels >= workers && rows / workers < kTraits.own_rows;
    if (by_columns) col_blocks = shape.wants_wide_tasks ? workers : panels;
    const int64_t wanted = CeilDiv(kTraits.tasks_per_worker * workers, col_blocks);
    row_blocks = std::max(row_blocks, std::min(wanted, rows / kTraits.min_task_rows));
    if (col_blocks == 1) row_blocks = std::min(row_tiles, RoundUp(row_blocks, workers));
  }

  const auto row_at = [&](int64_t block) {
    return shape.begin + std::min(rows, row_tiles * block / row_blocks * kTileRows);
  };
  // The caller starts first, so an odd panel is its own.
  const auto col_at = [&](int64_t block) { return std::min(cols, CeilDiv(panels * block, col_blocks) * kPanelCols); };
  ParallelFor(static_cast<int>(workers), row_blocks * col_blocks, [&](int64_t task, int) HWY_ATTR {
    const int64_t row_block = task % row_blocks;
    const int64_t col_block = task / row_blocks;
    body(row_at(row_block), row_at(row_block + 1), col_at(col_block), col_at(col_block + 1));
  });
}

template <class Microkernel>
void RunGemm(const typename Microkernel::Problem& problem, int threads) {
  const GemmShape shape = Microkernel::ShapeOf(problem);
  ForEachGemmBlock<Microkernel>(shape, threads, [&](int64_t begin, int64_t end, int64_t first, int64_t last) HWY_ATTR {
    GemmBlock<Microkernel>(problem, shape, begin, end).Multiply(first, last);
  });
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
