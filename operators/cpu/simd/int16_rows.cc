#include "operators/cpu/simd/int16_rows.h"

#include <algorithm>
#include <limits>

#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/int16_rows.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/int16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// A group of rows goes through each step together, in the L1 cache, so that the latencies of their norms overlap.
constexpr int64_t kGroupRows = 16;
constexpr int64_t kGroupFloats = 6 * (kMaxSegment + 2 * kLanes);
static_assert(Int16Rows::kLineWords % kLanes == 0 && kGroupRows % kLanes == 0);

// The elements of each row that make one segment.
struct Segment {
  int64_t index;
  int64_t length;
  int64_t words;
  const float* row_scales;
  const int64_t* run;  // The first, of which it skips so many.
  int64_t skipped;
  int64_t run_length;
};

// Gathering writes whole vectors, and so may run over.
HWY_INLINE int64_t GatheredFloats(int64_t words) { return 2 * (RoundUp(words, kLanes) + kLanes); }

// Copies the scaled elements together, with zeros after them, and returns the sum of their squares.
HWY_INLINE float Gather(const float* row, Segment segment, float* HWY_RESTRICT to) {
  constexpr int kChains = 4;
  Vec squares[kChains] = {Splat(kNoSquares), Splat(kNoSquares), Splat(kNoSquares), Splat(kNoSquares)};
  for (int64_t done = 0; done < segment.length; ++segment.run, segment.skipped = 0) {
    const float* const from = row + *segment.run + segment.skipped;
    const float* const scales = segment.row_scales + done;
    const int64_t count = std::min(segment.length - done, segment.run_length - segment.skipped);
    const auto copy = [&](int64_t k, auto lanes, Vec& sum) HWY_ATTR {
      const Vec v = lanes.Load(from + k) * Whole::Load(scales + k);
      Whole::Store(v, to + done + k);
      sum = hn::MulAdd(v, v, sum);
    };
    int64_t k = 0;
    for (; k + kChains * kLanes <= count; k += kChains * kLanes) {
#pragma GCC unroll 4
      for (int i = 0; i < kChains; ++i) copy(k + i * kLanes, Whole(), squares[i]);
    }
    for (; k + kLanes <= count; k += kLanes) copy(k, Whole(), squares[0]);
    if (k < count) copy(k, Part{count - k}, squares[1]);
    done += count;
  }
  // There are seldom two vectors of them, which is not worth a call of memset.
  for (int64_t k = segment.length; k < segment.words + RoundUp(segment.words, kLanes); k = Opaque(k + kLanes))
    Whole::Store(Splat(0), to + k);
  return Sum((squares[0] + squares[1]) + (squares[2] + squares[3]));
}

HWY_INLINE bool AreZeros(const float* values, int64_t count) {
  Vec bits = Splat(0);
  for (int64_t k = 0; k < count; k += kLanes) bits = hn::Or(bits, Whole::Load(values + k));
  return hn::AllTrue(Tag(), bits == Splat(0));
}

HWY_INLINE void RoundGroup(const LeftMatrix& a, const Segment& segment, int64_t first, int64_t rows,
                           const Int16Rows& to) {
  const int64_t floats = GatheredFloats(segment.words);
  alignas(kAlignment) float gathered[kGroupFloats];
  alignas(kAlignment) float squares[kGroupRows] = {};
  for (int64_t i = 0; i < rows; ++i) squares[i] = Gather(a.Row(first + i), segment, gathered + i * floats);
  for (int64_t i = 0; i < rows; ++i) {
    if (HWY_LIKELY(squares[i] >= kLeastSquares && squares[i] <= std::numeric_limits<float>::max())) continue;
    if (!AreZeros(gathered + i * floats, segment.length)) to.is_refused[first + i - to.begin] = true;
  }

  alignas(kAlignment) float factors[kGroupRows];
  alignas(kAlignment) float steps[kGroupRows];
  for (int64_t i = 0; i < rows; i += kLanes) {
    const Vec norm = hn::Sqrt(AtLeast(Whole::Load(squares + i), Splat(kLeastSquares)));
    Whole::Store(Splat(kNarrowNorm) / norm, factors + i);
    Whole::Store(norm * Splat(1 / kNarrowNorm), steps + i);
  }

  const int64_t count = segment.words;
  const int64_t stride = to.stride;
  float* const scales = to.Scales(segment.index, first);
  int32_t* words = to.Words(segment.index, first);
  for (int64_t i = 0; i < rows; ++i, words += stride) {
    const float* const values = gathered + i * floats;
    const Vec factor = Splat(factors[i]);
    scales[i] = steps[i];
#pragma GCC unroll 2
    for (int64_t k = 0; k < count; k += kLanes)
      StoreInts(Whole(), RoundToWords(Whole::Load(values + k), Whole::Load(values + count + k), factor), words + k);
  }
}

#if HWY_TARGET == HWY_AVX2
// `count` is a multiple of kLanes.
HWY_INLINE int32_t CrossOf(const int32_t* words, int64_t count) {
  const hn::Repartition<int16_t, Tag> halves;
  const hn::Repartition<uint64_t, Tag> pairs;
  Ints cross = SplatInt(0);
  auto largest = hn::Zero(halves);
#pragma GCC unroll 2
  for (int64_t k = 0; k < count; k += kLanes) {
    const Ints v = hn::Load(IntTag(), words + k);
    cross = AddPairProducts(cross, v, hn::BitCast(IntTag(), hn::ShiftRight<32>(hn::BitCast(pairs, v))));
    largest = hn::Max(largest, hn::Abs(hn::BitCast(halves, v)));
  }
  if (!hn::AllFalse(halves, largest > hn::Set(halves, kMaxCrossed))) return Int16Rows::kNoCross;
  return hn::GetLane(hn::SumOfLanes(IntTag(), cross));
}
#endif

}  // namespace

HWY_FLATTEN void RoundToInt16(const LeftMatrix& a, const PackedMatrix& b, const Int16Rows& to, int64_t begin,
                              int64_t end) {
  const int64_t words = b.int16.segment_words;
  const int64_t run_length = b.rows / std::ssize(a.runs);
  const int64_t group = std::min(kGroupRows, kGroupFloats / GatheredFloats(words));
  std::fill_n(to.is_refused + (begin - to.begin), end - begin, false);
  for (int64_t row = begin; row < end; row += group) {
    Segment segment = {0, 0, words, b.int16.row_scales, a.runs.data(), 0, run_length};
    for (int64_t left = b.rows; left > 0; left -= segment.length, ++segment.index) {
      segment.row_scales += segment.length;
      for (segment.skipped += segment.length; segment.skipped >= run_length; segment.skipped -= run_length)
        ++segment.run;
      segment.length = std::min(2 * words, left);
      RoundGroup(a, segment, row, std::min(group, end - row), to);
#if HWY_TARGET == HWY_AVX2
      for (int64_t i = row; b.int16.col_crosses != nullptr && i < std::min(end, row + group); ++i)
        *to.Crosses(segment.index, i) = CrossOf(to.Words(segment.index, i), words);
#endif
    }
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(RoundToInt16);

void RoundToInt16(const LeftMatrix& a, const PackedMatrix& b, const Int16Rows& to, int threads) {
  constexpr int64_t kGrainFloats = 8 * 1024;
  const auto round = [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(RoundToInt16)(a, b, to, to.begin + begin, to.begin + end);
  };
  threads == 1 ? round(0, to.rows) : ParallelForRanges(threads, to.rows, CeilDiv(kGrainFloats, b.rows), round);
}

}  // namespace caffe2_lite::simd
#endif
