// A cache is too large for the processor's, so this is bound by memory. It prefetches a fixed distance ahead, from the
// keys on into the values and from those into the next part's keys, which keeps the bus busy throughout.
#include "operators/cpu/simd/decode_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/activation.h"
#include "operators/cpu/simd/cache_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/decode_attention.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/math-inl.h"
#include "operators/cpu/simd/reduce_each-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

constexpr int kTileHeads = kRegisters / 8;
constexpr int kTileVectors = 4;
constexpr int64_t kPrefetchFloats = 1536;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Prefetches a row of `matrix` or, if it lies past that, of the rows that are read next.
HWY_INLINE void PrefetchRow(const MatrixView& matrix, const MatrixView& next, int64_t row) {
  const MatrixView& from = row < matrix.rows ? matrix : next;
  if (row >= matrix.rows) row -= matrix.rows;
  if (row >= from.rows) return;
  for (int64_t j = 0; j < from.cols; j += kLineFloats) __builtin_prefetch(from.data + row * from.row_stride + j);
}

HWY_INLINE int64_t RowsAhead(const MatrixView& matrix) {
  return std::min(kPartKeys, CeilDiv(kPrefetchFloats, std::max<int64_t>(matrix.cols, 1)));
}

// The products of a query and kLanes keys from `first`. Where the keys run out, the last is repeated.
template <bool kIsWhole>
HWY_INLINE Vec ScoreKeys(const float* query, const MatrixView& k, int64_t first) {
  Vec sums[kLanes];
#pragma GCC unroll 16
  for (Vec& sum : sums) sum = Splat(0);
  const float* const keys = k.data + first * k.row_stride;
  const int64_t last = (k.rows - 1 - first) * k.row_stride;
  ForEachVector(k.cols, [&](int64_t j, auto lanes) HWY_ATTR {
    const Vec q = lanes.Load(query + j);
    int64_t row = 0;
#pragma GCC unroll 16
    for (Vec& sum : sums) {
      sum = hn::MulAdd(q, lanes.Load(keys + j + (kIsWhole ? row : std::min(row, last))), sum);
      row = Opaque(row + k.row_stride);
    }
  });
  return SumEach(sums);
}

void Score(const DecodePart& part, float scale, float* scores) {
  const int64_t share = CeilDiv(kLanes, part.q.rows);
  const int64_t ahead = RowsAhead(part.k);
  for (int64_t first = 0; first < part.k.rows; first += kLanes) {
    for (int64_t head = 0; head < part.q.rows; ++head) {
      for (int64_t i = head * share; i < std::min<int64_t>((head + 1) * share, kLanes); ++i)
        PrefetchRow(part.k, part.v, first + i + ahead);
      const float* const query = part.q.data + head * part.q.row_stride;
      const Vec products = first + kLanes <= part.k.rows ? ScoreKeys<true>(query, part.k, first)
                                                         : ScoreKeys<false>(query, part.k, first);
      Whole::Store(products * Splat(scale), scores + head * kPartKeys + first);
    }
  }
}

// Turns one head's scores into weights, and stores their top and their sum.
void Weigh(const DecodePart& part, const Weighting& weighting, float* scores, float* statistics) {
  const int64_t keys = part.k.rows;
  if (const float cap = weighting.softcap; cap > 0)
    simd::Activate({Activation::Kind::kScaledTanh, cap, 1 / cap}, scores, scores, keys);
  Vec top = Splat(std::numeric_limits<float>::lowest());
  ForEachVector(keys, [&](int64_t i, auto lanes) HWY_ATTR {
    Vec score = Whole::Load(scores + i);
    if (part.mask != nullptr) {
      const Vec mask = lanes.Load(part.mask + i);
      score = hn::IfThenElse(mask <= Splat(weighting.fill), mask, score + mask);
    }
    score = lanes.Fill(score, Splat(-kInfinity));
    Whole::Store(score, scores + i);
    top = hn::Max(top, score);
  });
  top = hn::MaxOfLanes(Tag(), top);
  Vec sum = Splat(0);
  for (int64_t i = 0; i < keys; i += kLanes) {
    const Vec weight = ExpFlushed(Whole::Load(scores + i) - top);
    Whole::Store(weight, scores + i);
    sum += weight;
  }
  statistics[0] = hn::GetLane(top);
  statistics[1] = Sum(sum);
}

// The weighted sums of kVectors vectors of the values, from `column`, for kHeads heads.
template <int kHeads, int kVectors, class Lanes>
HWY_INLINE void MixTile(const DecodePart& part, const float* weights, int64_t column, Lanes lanes, bool prefetches,
                        float* partials) {
  Vec sums[kHeads][kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kHeads * kVectors; ++i) sums[i / kVectors][i % kVectors] = Splat(0);
  const int64_t ahead = RowsAhead(part.v);
  for (int64_t key = 0; key < part.v.rows; ++key) {
    if (prefetches) PrefetchRow(part.v, part.next_k, key + ahead);
    Vec value[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j)
      value[j] = lanes.Load(part.v.data + key * part.v.row_stride + column + j * kLanes);
#pragma GCC unroll 4
    for (int i = 0; i < kHeads; ++i) {
      const Vec weight = Splat(weights[i * kPartKeys + key]);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(weight, value[j], sums[i][j]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kHeads * kVectors; ++i) {
    lanes.Store(sums[i / kVectors][i % kVectors],
                partials + i / kVectors * PartialFloats(part.v.cols) + column + i % kVectors * kLanes);
  }
}

template <int kHeads = kTileHeads>
void Mix(const DecodePart& part, int64_t heads, const float* weights, bool prefetches, float* partials) {
  if constexpr (kHeads > 1) {
    if (heads < kHeads) return Mix<kHeads - 1>(part, heads, weights, prefetches, partials);
  }
  int64_t column = 0;
  for (; column + kTileVectors * kLanes <= part.v.cols; column += kTileVectors * kLanes)
    MixTile<kHeads, kTileVectors>(part, weights, column, Whole(), prefetches && column == 0, partials);
  ForEachVector(part.v.cols - column, [&](int64_t j, auto lanes) HWY_ATTR {
    MixTile<kHeads, 1>(part, weights, column + j, lanes, prefetches && column + j == 0, partials);
  });
}

}  // namespace

void AttendPart(const DecodePart& part, const Weighting& weighting, float* scores, float* partials) {
  const int64_t stride = PartialFloats(part.v.cols);
  Score(part, weighting.scale, scores);
  for (int64_t head = 0; head < part.q.rows; ++head)
    Weigh(part, weighting, scores + head * kPartKeys, partials + head * stride + part.v.cols);
  for (int64_t head = 0; head < part.q.rows; head += kTileHeads) {
    Mix(part, part.q.rows - head, scores + head * kPartKeys, head == 0, partials + head * stride);
  }
}

bool MergeParts(const float* partials, int64_t parts, int64_t stride, int64_t value_size, float sink, float* y) {
  float top = -kInfinity;
  for (int64_t i = 0; i < parts; ++i) top = std::max(top, partials[i * stride + value_size]);
  if (top <= kLowScore) return false;
  top = std::max(top, sink);
  const auto share_of = [&](float score) HWY_ATTR { return ExpFlushed(Splat(score - top)); };
  Vec sum = share_of(sink);
  for (int64_t i = 0; i < parts; ++i) {
    const float* const partial = partials + i * stride;
    const Vec share = share_of(partial[value_size]);
    sum = hn::MulAdd(share, Splat(partial[value_size + 1]), sum);
    ForEachVector(value_size, [&](int64_t j, auto lanes) HWY_ATTR {
      lanes.Store(hn::MulAdd(share, lanes.Load(partial + j), i > 0 ? lanes.Load(y + j) : Splat(0)), y + j);
    });
  }
  const Vec factor = Splat(1) / sum;
  Vec probe = Splat(0);
  ForEachVector(value_size, [&](int64_t j, auto lanes) HWY_ATTR {
    const Vec result = lanes.Load(y + j) * factor;
    probe = hn::MulAdd(result, Splat(0), probe);
    lanes.Store(result, y + j);
  });
  return !std::isnan(Sum(probe));
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(AttendPart);
HWY_EXPORT(MergeParts);

void AttendPart(const DecodePart& part, const Weighting& weighting, float* scores, float* partials) {
  HWY_DYNAMIC_DISPATCH(AttendPart)(part, weighting, scores, partials);
}

bool MergeParts(const float* partials, int64_t parts, int64_t stride, int64_t value_size, float sink, float* y) {
  return HWY_DYNAMIC_DISPATCH(MergeParts)(partials, parts, stride, value_size, sink, y);
}

}  // namespace caffe2_lite::simd
#endif
