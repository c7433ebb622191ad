#include <algorithm>
#include <limits>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/rounded_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/round_rows.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// Calls `body(i, values)` for each vector of `padded` floats, of which those from `count` on are zero.
HWY_INLINE void ForEachPadded(const float* x, int64_t count, int64_t padded, const auto& body) {
  int64_t i = 0;
  for (; i + kLanes <= std::min(count, padded); i += kLanes) body(i, Whole::Load(x + i));
  for (; i < padded; i += kLanes) body(i, i < count ? Part{count - i}.Load(x + i) : Splat(0));
}

}  // namespace

// The scales come first, so that the long latencies of neighbouring blocks overlap.
void RoundRow(const float* x, int64_t cols, int64_t block, int64_t chunk, int8_t* values, RoundedRows::Chunk* chunks) {
  RoundedRows::Chunk* next = chunks;
  for (int64_t first = 0; first < cols; first += block) {
    const int64_t count = std::min(block, cols - first);
    // As integers, so that a NaN is the greatest.
    Ints most = SplatInt(0);
    ForEachPadded(x + first, count, count,
                  [&](int64_t, Vec v) HWY_ATTR { most = hn::Max(most, hn::BitCast(IntTag(), hn::Abs(v))); });
    const float greatest = hn::GetLane(hn::BitCast(Tag(), hn::MaxOfLanes(IntTag(), most)));
    for (int64_t i = 0; i < count; i += chunk) (next++)->scale = greatest;
  }
  for (int64_t first = 0; first < cols; first += chunk, ++chunks) {
    const Vec inverse = Splat(std::min(127 / chunks->scale, std::numeric_limits<float>::max()));
    Ints sum = SplatInt(0);
    ForEachPadded(x + first, cols - first, chunk, [&](int64_t i, Vec v) HWY_ATTR {
      const Ints rounded = hn::NearestInt(v * inverse);
      sum += rounded;
      StoreBytes(Whole(), rounded, reinterpret_cast<uint8_t*>(values) + first + i);
    });
    const bool is_finite = chunks->scale <= std::numeric_limits<float>::max();
    *chunks = is_finite ? RoundedRows::Chunk{chunks->scale / 127, hn::GetLane(hn::SumOfLanes(IntTag(), sum))}
                        : RoundedRows::Chunk{std::numeric_limits<float>::quiet_NaN(), 0};
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {
namespace {

// They take a few microseconds.
constexpr int64_t kTaskElements = 16 * 1024;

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
    for (int64_t i = begin; i < end; ++i)
      HWY_DYNAMIC_DISPATCH(RoundRow)(x + i * cols, cols, block, chunk, values + i * per_row * chunk,
                                     chunks + i * per_row);
  });
  return {values, chunks, rows, per_row, chunk};
}

}  // namespace caffe2_lite::simd
#endif
