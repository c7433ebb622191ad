#include <algorithm>
#include <bit>
#include <limits>
#include <span>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/rounded_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/round_rows.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/integer-inl.h"
#include "operators/cpu/simd/reduce_each-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

using Chunk = RoundedRows::Chunk;

// Calls `body(i, values)` for each vector of the chunk that begins at `first`. Beyond `count` the values are zero.
template <int kChunk>
HWY_INLINE void ForEachOfChunk(const float* x, int64_t first, int64_t count, const auto& body) {
  if (HWY_LIKELY(first + kChunk <= count)) {
#pragma GCC unroll 8
    for (int i = 0; i < kChunk; i += kLanes) body(first + i, Whole::Load(x + first + i));
    return;
  }
  for (int64_t i = first; i < first + kChunk; i += kLanes)
    body(i, i < count ? Part{std::min<int64_t>(kLanes, count - i)}.Load(x + i) : Splat(0));
}

// Sets the scales of up to kLanes chunks to their greatest magnitudes. They are compared as integers, so that a NaN is
// the greatest.
template <int kChunk>
HWY_INLINE void FindGreatest(const float* x, int64_t count, std::span<Chunk> chunks) {
  Ints each[kLanes];
  for (int i = 0; i < kLanes; ++i) {
    Ints most = SplatInt(0);
    if (i < std::ssize(chunks)) {
      ForEachOfChunk<kChunk>(x, i * kChunk, count,
                             [&](int64_t, Vec v) HWY_ATTR { most = hn::Max(most, hn::BitCast(IntTag(), hn::Abs(v))); });
    }
    each[i] = most;
  }
  float greatest[kLanes];
  Whole::Store(hn::BitCast(Tag(), ReduceEach(each, [](Ints a, Ints b) HWY_ATTR { return hn::Max(a, b); })), greatest);
  for (size_t i = 0; i < chunks.size(); ++i) chunks[i].scale = greatest[i];
}

// Rounds those chunks, and completes them.
template <int kChunk>
HWY_INLINE void RoundChunks(const float* x, int64_t count, int8_t* values, std::span<Chunk> chunks) {
  float factors[kLanes] = {};
  for (size_t i = 0; i < chunks.size(); ++i) factors[i] = chunks[i].scale;
  const Vec greatest = Whole::Load(factors);
  const Vec limit = Splat(std::numeric_limits<float>::max());
  Whole::Store(AtMost(Splat(127) / greatest, limit), factors);
  Ints each[kLanes];
  for (int i = 0; i < kLanes; ++i) {
    Ints sum = SplatInt(0);
    if (i < std::ssize(chunks)) {
      ForEachOfChunk<kChunk>(x, i * kChunk, count, [&](int64_t at, Vec v) HWY_ATTR {
        const Ints rounded = hn::NearestInt(v * Splat(factors[i]));
        sum += rounded;
        StoreBytes(Whole(), rounded, reinterpret_cast<uint8_t*>(values) + at);
      });
    }
    each[i] = sum;
  }
  const auto is_finite = greatest <= limit;
  int32_t sums[kLanes];
  StoreInts(Whole(), hn::IfThenElseZero(hn::RebindMask(IntTag(), is_finite), SumEach(each)), sums);
  Whole::Store(hn::IfThenElse(is_finite, greatest / Splat(127), Splat(std::numeric_limits<float>::quiet_NaN())),
               factors);
  for (size_t i = 0; i < chunks.size(); ++i) chunks[i] = {factors[i], sums[i]};
}

template <int kChunk>
void RoundInChunks(const float* x, int64_t cols, int64_t block, int8_t* values, std::span<Chunk> chunks) {
  const auto group = [&](size_t first, size_t size) {
    return chunks.subspan(first, std::min(size, chunks.size() - first));
  };
  for (int64_t i = 0; i < std::ssize(chunks); i += kLanes)
    FindGreatest<kChunk>(x + i * kChunk, cols - i * kChunk, group(i, kLanes));
  for (int64_t i = 0; block > kChunk && i < std::ssize(chunks); i += block / kChunk) {
    const std::span<Chunk> parts = group(i, block / kChunk);
    const float greatest = std::ranges::max(parts, {}, [](Chunk c) { return std::bit_cast<uint32_t>(c.scale); }).scale;
    for (Chunk& part : parts) part.scale = greatest;
  }
  for (int64_t i = 0; i < std::ssize(chunks); i += kLanes)
    RoundChunks<kChunk>(x + i * kChunk, cols - i * kChunk, values + i * kChunk, group(i, kLanes));
}

}  // namespace

void RoundRow(const float* x, int64_t cols, int64_t block, int8_t* values, std::span<RoundedRows::Chunk> chunks) {
  constexpr int kMax = RoundedRows::kMaxChunk;
  (block < kMax ? RoundInChunks<kMax / 2> : RoundInChunks<kMax>)(x, cols, block, values, chunks);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {
namespace {

// They take a few microseconds.
constexpr int64_t kTaskElements = 16 * 1024;
// The L1 cache holds them from one pass to the next.
constexpr int64_t kCachedElements = 4 * 1024;

int64_t ChunkOf(int64_t block) { return std::min(block, RoundedRows::kMaxChunk); }

int64_t ValueBytes(int64_t rows, int64_t cols, int64_t block) {
  return RoundUp(CheckedMul(rows, RoundUp(cols, ChunkOf(block))), kAlignment);
}

}  // namespace

HWY_EXPORT(RoundRow);

int64_t RoundedRows::Bytes(int64_t rows, int64_t cols, int64_t block) {
  const int64_t values = ValueBytes(rows, cols, block);
  return CheckedAdd(values, RoundUp(values / ChunkOf(block) * static_cast<int64_t>(sizeof(Chunk)), kAlignment));
}

RoundedRows RoundRows(const float* x, int64_t rows, int64_t cols, int64_t block, std::byte* to, int threads) {
  const int64_t chunk = ChunkOf(block);
  const int64_t per_row = CeilDiv(cols, chunk);
  auto* const values = reinterpret_cast<int8_t*>(to);
  auto* const chunks = reinterpret_cast<RoundedRows::Chunk*>(to + ValueBytes(rows, cols, block));
  ParallelForRanges(threads, rows, CeilDiv(kTaskElements, cols), [&](int64_t begin, int64_t end) {
    // Rows of whole blocks may as well be one, which fills the vectors of chunks.
    const int64_t most = cols % block == 0 ? CeilDiv(kCachedElements, cols) : 1;
    for (int64_t i = begin; i < end; i += most) {
      const int64_t count = std::min(most, end - i);
      HWY_DYNAMIC_DISPATCH(RoundRow)(x + i * cols, count * cols, block, values + i * per_row * chunk,
                                     std::span(chunks + i * per_row, count * per_row));
    }
  });
  return {values, chunks, rows, per_row, chunk};
}

}  // namespace caffe2_lite::simd
#endif
