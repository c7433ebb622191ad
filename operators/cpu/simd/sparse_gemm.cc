// The nonzero elements of a block of rows are listed once. Each row then goes through its list for one strip of b's
// columns after another, with a tile of one row that is several panels wide.
#include "operators/cpu/simd/sparse_gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/memory/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/sparse_gemm.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/gemm/float_microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// Two multipliers with a latency of four need eight sums.
constexpr int kStripVectors = 8;
constexpr int kStripCols = kStripVectors * kLanes;
constexpr int kStripPanels = kStripVectors / kTileVectors;
// The columns beyond a multiple of this are left to the dense GEMM.
constexpr int64_t kColumnGrain = std::max<int64_t>(kStripCols, kPackedColumnGrain);
// Each product loads its weights from the L2 cache. On a Zen 3, 256x2048x512 takes half the dense time at this density.
constexpr int64_t kElementsPerNonzero = 5;
constexpr int64_t kElementsPerNonzeroForInt16 = 6;
// With fewer rows the dense GEMM waits for memory, which it reads in order. They gain only if they leave some of b
// unread.
constexpr int64_t kMinRowsToReadAll = 24;
// Below these sizes, looking at the operand would show in the time of a dense one.
constexpr int64_t kMinDepth = 256;
constexpr int64_t kMinCols = 128;

// A NaN is one of them.
HWY_INLINE auto Nonzeros(Vec v) { return hn::Not(v == Splat(0)); }

// Some of the depth of a product.
struct Stretch {
  int64_t begin;
  int64_t end;
};

// The nonzero elements that each row of a block has in one stretch.
class Lists {
 public:
  struct Entry {
    float value;
    int32_t offset;  // Of its row in a panel of b, in floats from the start of the stretch.
  };

  // Takes as many rows from `begin` as are certain to fit, which is at least one.
  void Fill(const LeftMatrix& a, int64_t begin, int64_t end, Stretch stretch) {
    const int64_t depth = stretch.end - stretch.begin;
    int32_t count = starts_[0] = 0;
    for (rows_ = 0; rows_ < std::min(end - begin, kMaxRows) && count + depth <= kMaxEntries; starts_[++rows_] = count) {
      const float* const row = a.Row(begin + rows_) + stretch.begin;
      for (int64_t first = 0; first < depth; first += kWordBits) {
        for (uint64_t bits = NonzeroBits(row + first, std::min(kWordBits, depth - first)); bits != 0;
             bits &= bits - 1) {
          const int64_t k = first + std::countr_zero(bits);
          entries_[count++] = {row[k], static_cast<int32_t>(k * kPanelCols)};
        }
      }
    }
  }

  int64_t rows() const { return rows_; }
  int64_t entries() const { return starts_[rows_]; }
  std::span<const Entry> Of(int64_t row) const { return {entries_ + starts_[row], entries_ + starts_[row + 1]}; }

 private:
  static constexpr int64_t kMaxEntries = 16 * 1024;
  static constexpr int64_t kMaxRows = 512;
  static constexpr int64_t kWordBits = 64;

  static HWY_INLINE uint64_t NonzeroBits(const float* values, int64_t count) {
    static_assert(std::endian::native == std::endian::little);
    uint64_t bits = 0;
    ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
      uint64_t own = 0;
      hn::StoreMaskBits(Tag(), Nonzeros(lanes.Load(values + i)), reinterpret_cast<uint8_t*>(&own));
      bits |= own << i;
    });
    return bits;
  }

  Entry entries_[kMaxEntries];
  int32_t starts_[kMaxRows + 1];
  int64_t rows_;
};

Lists& OwnLists() {
  thread_local const std::shared_ptr<void> memory = AllocateUncounted(sizeof(Lists));
  return *new (memory.get()) Lists;
}

HWY_INLINE void MultiplyRow(std::span<const Lists::Entry> list, const FloatTile& tile) {
  PrefetchStridedTile<1, kStripVectors>(tile);
  Vec sums[1][kStripVectors];
  StartTile(tile, sums);
  const float* panels[kStripPanels];
#pragma GCC unroll 8
  for (int i = 0; i < kStripPanels; ++i) panels[i] = reinterpret_cast<const float*>(tile.b + i * tile.panel_bytes);
  for (const auto [value, offset] : list) {
#pragma GCC unroll 8
    for (int j = 0; j < kStripVectors; ++j) {
      const Vec weights = hn::Load(Tag(), panels[j / kTileVectors] + offset + j % kTileVectors * kLanes);
      sums[0][j] = hn::MulAdd(Splat(value), weights, sums[0][j]);
    }
  }
  StoreTile<false>(tile, sums, Whole());
}

// A stretch of a block's rows, the first of which is `begin`, times the strip that starts at `col`.
HWY_NOINLINE void MultiplyStrip(const Gemm& gemm, const Lists& lists, int64_t begin, int64_t col, Stretch stretch) {
  constexpr int64_t kRowBytes = kPanelCols * sizeof(float);
  const bool is_first = stretch.begin == 0;
  const bool is_last = stretch.end == gemm.b.rows;
  FloatTile tile = {};
  tile.b = gemm.b.data + gemm.b.PanelOffset(col) + stretch.begin * kRowBytes;
  tile.panel_bytes = gemm.b.PanelOffset(kPanelCols);
  tile.bias = is_first && gemm.epilogue.bias != nullptr ? gemm.epilogue.bias + col : nullptr;
  tile.last_lanes = kLanes;
  tile.bounds = (is_last ? gemm.epilogue.activation : Activation()).bounds();
  const float* const addend = is_first ? gemm.epilogue.residual : gemm.c;

  // The rows share the fetching of the next strip, if between them they are likely to read most of it.
  const int64_t depth = stretch.end - stretch.begin;
  const bool prefetches = lists.entries() >= depth && col + 2 * kStripCols <= gemm.b.cols;
  const int64_t next = kStripPanels * tile.panel_bytes;
  const int64_t next_end = next + (prefetches ? depth * kRowBytes : 0);
  const int64_t share = RoundUp(CeilDiv(next_end - next, lists.rows()), kCacheLine);

  for (int64_t i = 0; i < lists.rows(); ++i) {
    for (int64_t at = next + i * share; at < std::min(next + (i + 1) * share, next_end); at += kCacheLine) {
#pragma GCC unroll 8
      for (int panel = 0; panel < kStripPanels; ++panel)
        __builtin_prefetch(tile.b + panel * tile.panel_bytes + at, 0, 2);
    }
    const int64_t row = begin + i;
    const int64_t at = (gemm.c_offsets != nullptr ? gemm.c_offsets[row] : row * gemm.c_stride) + col;
    tile.addend = addend != nullptr ? addend + at : nullptr;
    tile.c = gemm.c + at;
    MultiplyRow(lists.Of(i), tile);
    if (is_last) FinishRows(gemm, row, row + 1, col, kStripCols);
  }
}

HWY_INLINE bool MayBeSparse(const Gemm& gemm) {
  return gemm.b.element == DType::kFloat32 && gemm.a.runs.size() == 1 && gemm.a.runs[0] == 0 &&
         gemm.b.rows >= kMinDepth && gemm.b.cols >= kMinCols;
}

// It reads only the beginning of a dense row.
HWY_INLINE bool BeatsInt16(const float* row, int64_t depth) {
  constexpr int64_t kSlack = 24;
  int64_t nonzeros = 0;
  for (int64_t k = 0; k + kLanes <= depth; k += kLanes) {
    nonzeros += static_cast<int64_t>(hn::CountTrue(Tag(), Nonzeros(Whole::Load(row + k))));
    if (nonzeros > k / kElementsPerNonzeroForInt16 + kSlack) return false;
  }
  return nonzeros * kElementsPerNonzeroForInt16 <= depth;
}

// Some rows of a GEMM, as a GEMM.
class PickedRows {
 public:
  static constexpr int64_t kCapacity = 512;

  explicit PickedRows(const Gemm& all) : all_(all), picked_(all) {
    picked_.a = {all.a.data, 0, 0, a_offsets_};
    picked_.c_offsets = c_offsets_;
  }
  PickedRows(const PickedRows&) = delete;
  PickedRows& operator=(const PickedRows&) = delete;

  void Add(int64_t row) {
    a_offsets_[picked_.a.rows] = all_.a.Row(row) - all_.a.data;
    c_offsets_[picked_.a.rows++] = all_.c_offsets != nullptr ? all_.c_offsets[row] : row * all_.c_stride;
  }
  Gemm& gemm() { return picked_; }

 private:
  const Gemm& all_;
  Gemm picked_;
  int64_t a_offsets_[kCapacity];
  int64_t c_offsets_[kCapacity];
};

}  // namespace

bool IsSparse(const Gemm& gemm) {
  if (!MayBeSparse(gemm)) return false;
  const int64_t depth = gemm.b.rows;
  int64_t nonzeros = 0;
  for (int64_t i = 0; i < gemm.a.rows; ++i) {
    const float* const row = gemm.a.Row(i);
    ForEachVector(depth, [&](int64_t k, auto lanes) HWY_ATTR {
      nonzeros += static_cast<int64_t>(hn::CountTrue(Tag(), Nonzeros(lanes.Load(row + k))));
    });
    // The first rows may be denser than the rest.
    if (nonzeros * kElementsPerNonzero > std::min(i + 3, gemm.a.rows) * depth) return false;
  }
  return gemm.a.rows >= kMinRowsToReadAll || nonzeros < depth;
}

void MultiplySparse(const Gemm& gemm, int threads) {
  // The stretches are the dense GEMM's passes, so each sum is taken in the same order.
  const int64_t depth = gemm.b.rows;
  const int64_t step = CeilDiv(depth, CeilDiv(depth, kMaxDepth));
  const int64_t grains = gemm.b.cols / kColumnGrain;
  const int64_t cols = grains * kColumnGrain;
  const double work = static_cast<double>(gemm.a.rows) * static_cast<double>(depth * cols) / kElementsPerNonzero;
  const auto workers = static_cast<int64_t>(std::clamp<double>(work / kMinTaskWork, 1, threads));
  // Threads that share out the columns each list all the rows, and those that share out the rows each read all of b.
  const int64_t col_parts = gemm.a.rows < cols ? std::min(workers, grains) : 1;
  const int64_t row_parts = std::min(gemm.a.rows, workers / col_parts);
  ParallelFor(static_cast<int>(workers), row_parts * col_parts, [&](int64_t task, int) HWY_ATTR {
    const auto row_at = [&](int64_t part) { return gemm.a.rows * (task / col_parts + part) / row_parts; };
    const auto col_at = [&](int64_t part) { return grains * (task % col_parts + part) / col_parts * kColumnGrain; };
    Lists& lists = OwnLists();
    for (int64_t k = 0; k < depth; k += step) {
      const Stretch stretch = {k, std::min(depth, k + step)};
      for (int64_t row = row_at(0); row < row_at(1); row += lists.rows()) {
        CheckInterrupt();
        lists.Fill(gemm.a, row, row_at(1), stretch);
        for (int64_t col = col_at(0); col < col_at(1); col += kStripCols) MultiplyStrip(gemm, lists, row, col, stretch);
      }
    }
  });
  if (cols == gemm.b.cols) return;
  Gemm rest = gemm;
  rest.b = gemm.b.Columns(cols, gemm.b.cols - cols);
  rest.c += cols;
  rest.epilogue = gemm.epilogue.At(cols, cols);
  simd::Multiply(rest, threads);
}

void MultiplySparseOrRounded(const Gemm& gemm, int threads) {
  const auto is_sparse = [&](int64_t row) HWY_ATTR { return BeatsInt16(gemm.a.Row(row), gemm.b.rows); };
  int64_t first_sparse = MayBeSparse(gemm) ? 0 : gemm.a.rows;
  while (first_sparse < gemm.a.rows && !is_sparse(first_sparse)) ++first_sparse;
  if (first_sparse == gemm.a.rows) return simd::Multiply(gemm, threads);

  for (int64_t begin = 0; begin < gemm.a.rows; begin += PickedRows::kCapacity) {
    PickedRows dense(gemm);
    PickedRows sparse(gemm);
    for (int64_t row = begin; row < std::min(gemm.a.rows, begin + PickedRows::kCapacity); ++row)
      (is_sparse(row) ? sparse : dense).Add(row);
    simd::Multiply(dense.gemm(), threads);
    sparse.gemm().b.int16 = {};
    simd::IsSparse(sparse.gemm()) ? simd::MultiplySparse(sparse.gemm(), threads)
                                  : simd::Multiply(sparse.gemm(), threads);
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(IsSparse);
HWY_EXPORT(MultiplySparse);
HWY_EXPORT(MultiplySparseOrRounded);

bool IsSparse(const Gemm& gemm) { return HWY_DYNAMIC_DISPATCH(IsSparse)(gemm); }

void MultiplySparse(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplySparse)(gemm, threads); }

void MultiplySparseOrRounded(const Gemm& gemm, int threads) {
  HWY_DYNAMIC_DISPATCH(MultiplySparseOrRounded)(gemm, threads);
}

// Zero times anything else is NaN.
bool IsFinite(const PackedMatrix& b) {
  const std::vector<float> zeros(b.rows);
  std::vector<float> sums(b.cols);
  Multiply({{zeros.data(), 1}, b, sums.data(), b.cols});
  return std::ranges::none_of(sums, [](float sum) { return std::isnan(sum); });
}

}  // namespace caffe2_lite::simd
#endif
