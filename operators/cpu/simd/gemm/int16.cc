// Weights in their Int16Form. A thread rounds a block of rows just before it multiplies them, and each pass takes one
// segment, whose sums it scales to float32.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/memory/memory.h"
#include "operators/cpu/simd/gemm/formats.h"
#include "operators/cpu/simd/int16_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/int16.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/dot-inl.h"
#include "operators/cpu/simd/gemm/float_results-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

#if C2L_TARGET_HAS_AVX2

namespace {

// As for float16, a GEMV reads four panels at once.
constexpr int kOneRowVectors = 4 * kTileVectors;
// A block of rounded rows, and their results, stay in the L2 cache while the panels pass.
constexpr int64_t kBlockBytes = (kHasSmallCache ? 128 : 256) * 1024;
// Each block reads all the weights.
constexpr int64_t kMinBlockRows = (kHasSmallCache ? 24 : 36) * kTileRows;

// What each thread keeps for a block. Only rows so long that a tile of them is larger need more.
constexpr int64_t kKeptBytes = 1024 * 1024;

// Threads that share out the columns each round the rows for themselves, which on two cores is 3% faster than meeting
// to do it once. With fewer columns than this for each, that would take an eighth of their time.
constexpr int64_t kMinOwnCols = 80;

struct Int16Tile : ResultTile {
  const int32_t* a;
  int64_t a_stride;
  const float* a_scales;
  const int32_t* b;
  int64_t panel_words;  // For a tile that is several panels wide.
  const float* b_scales;
  int64_t depth;
};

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

// By vectors and then by rows, and last the GEMV's.
template <bool kDot, int... kIndices>
constexpr auto Int16Tiles(std::integer_sequence<int, kIndices...> /*indices*/) {
  return std::array{&MultiplyInt16Tile<kDot, kIndices % kTileRows + 1, kIndices / kTileRows + 1>...,
                    &MultiplyInt16Tile<kDot, 1, kOneRowVectors>};
}

class Int16Microkernel : public FloatResults {
 public:
  struct Problem {
    const Gemm& gemm;
    const Int16Rows& a;
  };

  // Own rows stay in their core's cache from one layer to the next, which gains 2% on two cores of a Zen 3.
  static constexpr MicrokernelTraits kTraits = {.lane_bits = 32,
                                                .one_row_cols = kOneRowVectors * kLanes,
                                                .own_rows = kHasSmallCache ? 32 : std::numeric_limits<int64_t>::max()};

  static HWY_INLINE int64_t TileCount(int64_t rows, int64_t /*vectors*/) { return CeilDiv(rows, kTileRows); }

  HWY_INLINE Int16Microkernel(const Problem& problem, int64_t /*begin*/, int64_t /*end*/)
      : FloatResults(problem.gemm), a_(problem.a), tiles_(kTiles[UsesDot() ? 1 : 0].data()) {
    const Int16Form& b = gemm().b.int16;
    tile_.a_stride = a_.stride;
    tile_.panel_words = kPanelCols * b.segments * b.segment_words;
    tile_.depth = b.segment_words;
  }

  HWY_INLINE void Begin(const Pass& pass) {
    BeginResults(pass, tile_);
    segment_ = pass.b_row == 0 ? 0 : segment_ + 1;
    tile_.b = reinterpret_cast<const int32_t*>(pass.b);
    tile_.b_scales = gemm().b.int16.col_scales + segment_ * gemm().b.int16.col_stride + pass.col;
  }

  HWY_INLINE void MultiplyTile(int64_t row, int64_t rows, int64_t /*waiting*/, Prefetch prefetch) {
    PlaceResults(row, tile_);
    tile_.a = a_.Words(segment_, row);
    tile_.a_scales = a_.Scales(segment_, row);
    tiles_[std::min<int64_t>(vectors() - 1, kTileVectors) * kTileRows + rows - 1](tile_, prefetch);
  }

 private:
  static constexpr auto kTileIndices = std::make_integer_sequence<int, kTileVectors * kTileRows>();
  static constexpr std::array kTiles = {Int16Tiles<false>(kTileIndices), Int16Tiles<true>(kTileIndices)};

  const Int16Rows& a_;
  void (*const* tiles_)(const Int16Tile&, Prefetch);
  int64_t segment_ = 0;
  Int16Tile tile_;
};

// Rows [begin, end) and columns [first, last), in float32.
void MultiplyExactly(const Gemm& gemm, int64_t begin, int64_t end, int64_t first, int64_t last) {
  Gemm part = gemm;
  part.a.rows = end - begin;
  if (part.a.offsets != nullptr) {
    part.a.offsets += begin;
  } else {
    part.a.data += begin * part.a.stride;
  }
  part.b.int16 = {};
  part.b = part.b.Columns(first, last - first);
  const int64_t at = (gemm.c_offsets != nullptr ? 0 : begin * gemm.c_stride) + first;
  if (part.c_offsets != nullptr) part.c_offsets += begin;
  part.c += at;
  part.epilogue = gemm.epilogue.At(first, at);
  simd::Multiply(part);
}

// The same for rows that have been rounded, or refused.
HWY_NOINLINE void MultiplyBlock(const Int16Rows& a, const Gemm& gemm, const GemmShape& shape, int64_t begin,
                                int64_t end, int64_t first, int64_t last) {
  const bool* const stop = a.is_refused + (end - a.begin);
  for (const bool* row = a.is_refused + (begin - a.begin); row != stop;) {
    const bool is_refused = *row;
    row = std::find(row, stop, !is_refused);
    const int64_t next = end - (stop - row);
    if (is_refused) {
      MultiplyExactly(gemm, begin, next, first, last);
    } else {
      GemmBlock<Int16Microkernel>({gemm, a}, shape, begin, next).Multiply(first, last);
    }
    begin = next;
  }
}

// Rounded rows in the calling thread's memory. It may have one of these at a time.
class OwnRows {
 public:
  OwnRows(const Gemm& gemm, int64_t begin, int64_t end, int threads)
      : rows_(gemm.b.int16, begin, end - begin, Memory(Int16Rows::Bytes(gemm.b.int16, end - begin))) {
    simd::RoundToInt16(gemm.a, gemm.b, rows_, threads);
  }

  const Int16Rows& get() const { return rows_; }

 private:
  std::byte* Memory(int64_t bytes) {
    thread_local const std::shared_ptr<void> kept = AllocateUncounted(kKeptBytes);
    if (bytes > kKeptBytes) large_ = AllocateHost(bytes);
    return static_cast<std::byte*>(large_ != nullptr ? large_.get() : kept.get());
  }

  std::shared_ptr<void> large_;
  Int16Rows rows_;
};

int64_t BlockRows(const Gemm& gemm) {
  if (gemm.a.rows <= kTileRows) return kTileRows;
  const int64_t row_bytes = Int16Rows::Bytes(gemm.b.int16, 1);
  const int64_t cached_rows = kBlockBytes / (row_bytes + gemm.b.cols * int64_t{sizeof(float)});
  // The driver rounds a block up to whole tiles.
  const int64_t kept_rows = std::max<int64_t>(1, kKeptBytes / row_bytes / kTileRows) * kTileRows;
  return std::min(kept_rows, std::max(kMinBlockRows, cached_rows));
}

}  // namespace

// `rounded` may be null.
void MultiplyInt16(const Int16Rows* rounded, const Gemm& gemm, int threads) {
  const Int16Form& form = gemm.b.int16;
  const PackedMatrix words = {form.words, form.segments * form.segment_words, gemm.b.cols, DType::kInt32, LayoutOf(32)};
  const int64_t rows = gemm.a.rows;
  const int64_t block_rows = BlockRows(gemm);
  std::optional<OwnRows> shared;
  if (rounded == nullptr && threads > 1 && rows > kTileRows && rows <= block_rows && rows < gemm.b.cols &&
      gemm.b.cols < kMinOwnCols * threads)
    rounded = &shared.emplace(gemm, 0, rows, threads).get();

  const GemmShape shape = {.begin = 0,
                           .end = rows,
                           .runs = LeftMatrix::kOneRun,
                           .b = words,
                           .block_rows = block_rows,
                           .wants_wide_tasks = rounded == nullptr || rows <= kTileRows,
                           .backwards = gemm.backwards,
                           .max_depth = form.segment_words};
  ForEachGemmBlock<Int16Microkernel>(
      shape, threads, [&](int64_t begin, int64_t end, int64_t first, int64_t last) HWY_ATTR {
        if (rounded != nullptr) return MultiplyBlock(*rounded, gemm, shape, begin, end, first, last);
        MultiplyBlock(OwnRows(gemm, begin, end, 1).get(), gemm, shape, begin, end, first, last);
      });
}

#else

void MultiplyInt16(const Int16Rows* /*rounded*/, const Gemm& /*gemm*/, int /*threads*/) {
  Fail("there is no int16 GEMM for this processor");
}

#endif

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyInt16);

void MultiplyInt16(const Gemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyInt16)(nullptr, gemm, threads); }

void Multiply(const Int16Rows& a, const Gemm& gemm, int threads) {
  HWY_DYNAMIC_DISPATCH(MultiplyInt16)(&a, gemm, threads);
}

}  // namespace caffe2_lite::simd
#endif
