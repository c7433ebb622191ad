// Weights in their Int16Form. A thread rounds a block of rows just before it multiplies them, and each pass takes one
// segment, whose sums it scales to float32.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/memory/memory.h"
#include "operators/cpu/simd/gemm/formats.h"
#include "operators/cpu/simd/int16_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/int16.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/gemm/int16_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

#if C2L_TARGET_HAS_AVX2

namespace {

// A block of rounded rows, and their results, stay in the L2 cache while the panels pass.
constexpr int64_t kBlockBytes = (kHasSmallCache ? 128 : 256) * 1024;
// Each block reads all the weights.
constexpr int64_t kMinBlockRows = (kHasSmallCache ? 24 : 36) * kTileRows;

// What each thread keeps for a block. Only rows so long that a tile of them is larger need more.
constexpr int64_t kKeptBytes = 1024 * 1024;

// Threads that share out the columns each round the rows for themselves, which on two cores is 3% faster than meeting
// to do it once. With fewer columns than this for each, that would take an eighth of their time.
constexpr int64_t kMinOwnCols = 80;

class Int16Microkernel : public FloatResults {
 public:
  struct Problem {
    const Gemm& gemm;
    const Int16Rows& a;
  };

  // Own rows stay in their core's cache from one layer to the next, which gains 2% on two cores of a Zen 3.
  static constexpr MicrokernelTraits kTraits = {.lane_bits = 32,
                                                .one_row_cols = kInt16GemvVectors * kLanes,
                                                .own_rows = kHasSmallCache ? 32 : std::numeric_limits<int64_t>::max()};

  HWY_INLINE Int16Microkernel(const Problem& problem, int64_t /*begin*/, int64_t /*end*/)
      : FloatResults(problem.gemm), a_(problem.a) {
    const Int16Form& b = gemm().b.int16;
    tile_.a_stride = a_.stride;
    tile_.panel_words = kPanelCols * b.segments * b.segment_words;
    tile_.depth = b.segment_words;
  }

  HWY_INLINE int64_t TileCount(int64_t rows, int64_t vectors) const {
    return crosses_ && vectors == kTileVectors ? CeilDiv(rows, kCrossedRows) : CeilDiv(rows, kTileRows);
  }

  HWY_INLINE void Begin(const Pass& pass) {
    BeginResults(pass, tile_);
    segment_ = pass.b_row == 0 ? 0 : segment_ + 1;
    tile_.b = reinterpret_cast<const int32_t*>(pass.b);
    const Int16Form& b = gemm().b.int16;
    const int64_t at = segment_ * b.col_stride + pass.col;
    tile_.b_scales = b.col_scales + at;
    tile_.b_crosses = crosses_ ? b.col_crosses + at : nullptr;
  }

  HWY_INLINE void MultiplyTile(int64_t row, int64_t rows, int64_t /*waiting*/, Prefetch prefetch) {
    PlaceResults(row, tile_);
    tile_.a = a_.Words(segment_, row);
    tile_.a_scales = a_.Scales(segment_, row);
    tile_.a_crosses = a_.Crosses(segment_, row);
    Int16TileFor(tile_, rows, vectors(), uses_dot_)(tile_, prefetch);
  }

 private:
  const Int16Rows& a_;
  bool uses_dot_ = UsesDot();
  bool crosses_ = !uses_dot_ && gemm().b.int16.col_crosses != nullptr;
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
