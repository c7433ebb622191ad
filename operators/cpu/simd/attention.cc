// Attention in float32. attention_lanes-inl.h has the method.
#include "operators/cpu/simd/attention.h"

#include <algorithm>
#include <cmath>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/gemv.h"
#include "operators/cpu/simd/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/attention.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/attention_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// c = c * carry + a * b for the kLaneTileRows rows from `first`, or c = a * b without kCarries. b, c and `carry` are
// dense, aligned and kVectors wide. Where `a` runs out of rows, its last one is repeated.
template <int kVectors, bool kCarries>
HWY_NOINLINE void MultiplyTile(const MatrixView& a, int64_t first, const float* b, const float* carry, float* c) {
  constexpr int kWidth = kVectors * kLanes;
  c += first * kWidth;
  const float* rows[kLaneTileRows];
  Vec sums[kLaneTileRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kLaneTileRows; ++i) {
    rows[i] = a.data + std::min(first + i, a.rows - 1) * a.row_stride;
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) sums[i][j] = Splat(0);
  }
  const int64_t step = a.col_stride;
  const float* const end = b + a.cols * kWidth;
  for (int64_t k = 0; b != end; b += kWidth, k += step) {
    Vec row[kVectors];
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) row[j] = hn::Load(Tag(), b + j * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kLaneTileRows; ++i) {
      const Vec factor = Splat(rows[i][k]);
#pragma GCC unroll 3
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kLaneTileRows; ++i) {
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) {
      float* const at = c + i * kWidth + j * kLanes;
      if constexpr (kCarries) sums[i][j] = hn::MulAdd(Whole::Load(at), Whole::Load(carry + j * kLanes), sums[i][j]);
      Whole::Store(sums[i][j], at);
    }
  }
}

// Returns the queries that must be done again on their own.
template <int kVectors>
QuerySet AttendLanes(const QueryBlock& block, const Weighting& weighting, float* scratch) {
  QueryLanes<kVectors> lanes(block, weighting, scratch);
  const KeyRange all = lanes.keys();
  PrefetchRows(block.k, all.begin);
  lanes.LoadQueries();
  if (all.size() == 0) std::fill_n(lanes.results(), block.v.cols * kVectors * kLanes, 0);
  for (int64_t first = all.begin; first < all.end; first += kStretchKeys) {
    const KeyRange keys = {first, std::min(first + kStretchKeys, all.end)};
    const MatrixView k = Rows(block.k, first, keys.size());
    lanes.Score(keys, [&](int64_t i) HWY_ATTR {
      PrefetchRows(block.k, first + i + kLaneTileRows);
      PrefetchRows(block.v, first + i);
      MultiplyTile<kVectors, false>(k, i, lanes.queries(), nullptr, lanes.scores());
    });
    lanes.Exponentiate(keys.size(), [](int64_t /*key*/, int /*vector*/, Vec weights) HWY_ATTR { return weights; });
    const MatrixView values = Transposed(Rows(block.v, first, keys.size()));
    const auto multiply = first == all.begin ? MultiplyTile<kVectors, false> : MultiplyTile<kVectors, true>;
    for (int64_t i = 0; i < values.rows; i += kLaneTileRows)
      multiply(values, i, lanes.scores(), lanes.carries(), lanes.results());
  }
  return lanes.Finish();
}

// A query on its own, with the keys or the head's elements along the vectors.
void AttendOne(const QueryBlock& block, int64_t query, const VisibleKeys& visible, const Weighting& weighting,
               float* scratch) {
  const auto [begin, unmasked_end, end, allowed] = visible;
  const int64_t keys = end - begin;
  const int64_t size = block.q.cols;
  float* const scores = scratch + size;
  for (int64_t j = 0; j < size; ++j)
    scratch[j] = weighting.scale * block.q.data[query * block.q.row_stride + j * block.q.col_stride];
  simd::Gemv({scratch, 1, size, size}, Transposed(Rows(block.k, begin, keys)), scores, keys);
  if (const float cap = weighting.softcap; cap > 0)
    simd::Activate({Activation::Kind::kScaledTanh, cap, 1 / cap}, scores, scores, keys);
  for (int64_t key = unmasked_end; key < end; ++key) {
    const float mask = block.mask.data[query * block.mask.row_stride + key * block.mask.col_stride];
    scores[key - begin] = mask <= weighting.fill ? mask : scores[key - begin] + mask;
  }
  if (visible.skips() && std::all_of(scores, scores + keys, [](float score) { return score <= kLowScore; })) {
    return AttendOne(block, query, {allowed.begin, allowed.begin, allowed.end, allowed}, weighting, scratch);
  }
  const bool all_hidden = std::all_of(scores, scores + keys, [](float score) { return score == -kInfinity; });
  scores[keys] = weighting.sink;
  simd::Softmax(SoftmaxResult::kProbabilities, scores, Lines::Rows(1, weighting.sink != -kInfinity ? keys + 1 : keys),
                scores);
  const bool is_zero = all_hidden ? weighting.zeros != Weighting::Zeros::kNever
                                  : weighting.zeros == Weighting::Zeros::kAlways && std::isnan(scores[0]);
  const int64_t counted = is_zero ? 0 : keys;
  simd::Gemv({scores, 1, counted, counted}, Rows(block.v, begin, counted), block.y + query * block.y_stride, 0);
}

// The length of the run at the start of [0, count) in which `holds`, a function of vectors, is true. With kBackwards,
// of the run at the end.
template <bool kBackwards, class Predicate>
HWY_INLINE int64_t RunLength(const float* values, int64_t count, const Predicate& holds) {
  const auto all_hold = [&](Vec v) HWY_ATTR { return hn::AllTrue(Tag(), holds(v)); };
  int64_t length = 0;
  while (length + kLanes <= count && all_hold(Whole::Load(values + (kBackwards ? count - length - kLanes : length))))
    length += kLanes;
  while (length < count && all_hold(Splat(values[kBackwards ? count - length - 1 : length]))) ++length;
  return length;
}

}  // namespace

VisibleKeys FindVisibleKeys(const float* mask, KeyRange allowed) {
  const auto hides = [](Vec v) HWY_ATTR { return v <= Splat(kSkippingMask); };
  const int64_t begin = allowed.begin + RunLength<false>(mask + allowed.begin, allowed.size(), hides);
  if (begin == allowed.end) return {allowed.begin, allowed.begin, allowed.end, allowed};
  const int64_t rest = allowed.end - begin;
  const int64_t zeros = RunLength<false>(mask + begin, rest, [](Vec v) HWY_ATTR { return v == Splat(0); });
  return {begin, begin + zeros, allowed.end - RunLength<true>(mask + begin, rest, hides), allowed};
}

void Attend(const QueryBlock& block, const Weighting& weighting, float* scratch) {
  if (block.q.rows <= kMaxGemvRows || block.k.rows == 0) {
    for (int64_t i = 0; i < block.q.rows; ++i)
      AttendOne(block, i, block.visible[i * block.visible_stride], weighting, scratch);
    return;
  }
  ForEachPart(block, [&](int64_t /*first*/, const QueryBlock& part, int64_t vectors) HWY_ATTR {
    const auto attend = vectors == 1 ? AttendLanes<1> : vectors == 2 ? AttendLanes<2> : AttendLanes<3>;
    const QuerySet unfinished = attend(part, weighting, scratch);
    for (int64_t i = 0; i < part.q.rows; ++i) {
      if (unfinished[i]) AttendOne(part, i, part.visible[i * part.visible_stride], weighting, scratch);
    }
  });
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(FindVisibleKeys);
HWY_EXPORT(Attend);

VisibleKeys FindVisibleKeys(const float* mask, KeyRange allowed) {
  return HWY_DYNAMIC_DISPATCH(FindVisibleKeys)(mask, allowed);
}

int64_t AttentionScratch(int64_t keys, int64_t size, int64_t value_size) {
  const int64_t rows = CheckedAdd(CheckedAdd(size, RoundUp(value_size, kQueryGranule)), 2 * kStretchKeys);
  return std::max(CheckedMul(rows, kMaxBlockQueries), RoundUp(CheckedAdd(keys, size + 1), kQueryGranule));
}

void Attend(const QueryBlock& block, const Weighting& weighting, float* scratch) {
  HWY_DYNAMIC_DISPATCH(Attend)(block, weighting, scratch);
}

}  // namespace caffe2_lite::simd
#endif
