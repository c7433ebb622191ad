#include "operators/cpu/simd/shortlist.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/shortlist.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Up to this many keys, comparing all pairs without a branch is faster than sorting.
constexpr int64_t kMaxRanked = kLanes >= 8 ? 256 : 16 * kLanes;

// Calls `use(i, rank)` for each key, with the number of those that are larger, or equal and earlier. The keys hold no
// NaN, and can be read up to a whole vector.
template <class Use>
HWY_INLINE void RankKeys(const float* keys, int64_t count, const Use& use) {
  const hn::RebindToSigned<Tag> d;
  for (int64_t first = 0; first < count; first += kLanes) {
    const int64_t end = std::min(count, first + kLanes);
    const Vec own = Whole::Load(keys + first);
    auto ranks = hn::Zero(d);
    const auto count_if = [&](hn::Mask<Tag> is_ahead)
                              HWY_ATTR { ranks -= hn::BitCast(d, hn::VecFromMask(Tag(), is_ahead)); };
#pragma GCC unroll 4
    for (int64_t j = 0; j < first; ++j) count_if(Splat(keys[j]) >= own);
    for (int64_t j = first; j < end; ++j) {
      const Vec other = Splat(keys[j]);
      count_if(hn::Or(other > own, hn::AndNot(hn::FirstN(Tag(), j - first + 1), other == own)));
    }
#pragma GCC unroll 4
    for (int64_t j = end; j < count; ++j) count_if(Splat(keys[j]) > own);
    int32_t lanes[kLanes];
    hn::StoreU(ranks, d, lanes);
    for (int64_t i = first; i < end; ++i) use(i, lanes[i - first]);
  }
}

float KthLargest(float* keys, int64_t count, int64_t k) {
  if (count > kMaxRanked) {
    std::nth_element(keys, keys + k - 1, keys + count, std::greater());
    return keys[k - 1];
  }
  float sorted[kMaxRanked];
  RankKeys(keys, count, [&](int64_t i, int32_t rank) { sorted[rank] = keys[i]; });
  return sorted[k - 1];
}

int64_t ListAll(int64_t length, int32_t* positions) {
  std::iota(positions, positions + length, 0);
  return length;
}

}  // namespace

// The row is dealt out to about 2k groups, like cards. The best of k of those reach the k-th best of all their bests,
// so no element below that bar is wanted. In a random row about 1.4 k elements reach it.
int64_t ListCandidates(const float* x, int64_t length, int64_t k, bool largest, int32_t* positions) {
  const int64_t groups = RoundUp(2 * k, kLanes);
  if (length < 2 * groups || length < groups + kSpareStates) return ListAll(length, positions);
  // A key is an element, or its negative if the smallest are best. The list lends its memory until it is needed.
  const float sign = largest ? 1 : -1;
  auto* const keys = reinterpret_cast<float*>(positions);
  std::fill_n(keys, groups + kSpareStates, -sign * kInfinity);
  const FoldLoop fold = FoldLoopFor(largest ? FoldKind::kMax : FoldKind::kMin, DType::kFloat32);
  const int64_t rest = length % groups;
  for (int64_t first = 0; first < groups; first += Lines::kMaxCount) {
    const auto width = [&](int64_t end) { return std::min(end - first, Lines::kMaxCount); };
    fold(x + first, {1, 0, length / groups, groups, width(groups)}, keys + first);
    if (first < rest) fold(x + length - rest + first, {1, 0, 1, groups, width(rest)}, keys + first);
  }
  for (int64_t i = 0; i < groups; i += kLanes) {
    const Vec bests = Whole::Load(keys + i);
    if (!hn::AllFalse(Tag(), hn::IsNaN(bests))) return ListAll(length, positions);
    Whole::Store(bests * Splat(sign), keys + i);
  }
  const Vec bar = Splat(KthLargest(keys, groups, k));

  constexpr int64_t kBits = 64;
  int64_t count = 0;
  int64_t first = 0;
  for (; first + kBits <= length; first += kBits) {
    uint64_t bits = 0;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kBits; i += kLanes) {
      uint8_t bytes[8] = {};
      hn::StoreMaskBits(Tag(), Whole::Load(x + first + i) * Splat(sign) >= bar, bytes);
      bits |= (kLanes > 8 ? bytes[0] | uint64_t{bytes[1]} << 8 : bytes[0]) << i;
    }
    for (; bits != 0; bits &= bits - 1) positions[count++] = static_cast<int32_t>(first + std::countr_zero(bits));
  }
  for (const float least = hn::GetLane(bar); first < length; ++first) {
    positions[count] = static_cast<int32_t>(first);
    count += x[first] * sign >= least ? 1 : 0;
  }
  return count;
}

bool SortCandidates(const float* x, bool largest, bool breaks_ties, std::span<int32_t> positions) {
  const int64_t count = std::ssize(positions);
  if (count > kMaxRanked) return false;
  float keys[kMaxRanked + kLanes];
  for (int64_t i = 0; i < count; ++i) {
    keys[i] = largest ? x[positions[i]] : -x[positions[i]];
    if (std::isnan(keys[i])) return false;
  }
  Whole::Store(Splat(0), keys + count);
  int32_t sorted[kMaxRanked];
  RankKeys(keys, count, [&](int64_t i, int32_t rank) { sorted[rank] = positions[i]; });
  const auto are_equal = [x](int32_t a, int32_t b) { return x[a] == x[b]; };
  if (!breaks_ties && std::adjacent_find(sorted, sorted + count, are_equal) != sorted + count) return false;
  std::copy_n(sorted, count, positions.begin());
  return true;
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(ListCandidates);
HWY_EXPORT(SortCandidates);

int64_t Shortlist(const float* x, int64_t length, int64_t k, bool largest, int32_t* positions) {
  return HWY_DYNAMIC_DISPATCH(ListCandidates)(x, length, k, largest, positions);
}

bool SortShortlist(const float* x, bool largest, bool breaks_ties, std::span<int32_t> positions) {
  return HWY_DYNAMIC_DISPATCH(SortCandidates)(x, largest, breaks_ties, positions);
}

}  // namespace caffe2_lite::simd
#endif
