// The masks and the softmax of attention, between its two products.
//
// Each lane of a vector is a query. So the softmax needs no sum across lanes, any head size fills the vectors, and the
// elements of K and V are only ever broadcast, which needs no packing. The keys go by a stretch at a time, whose scores
// stay in the L1 cache, and the results so far are scaled down whenever a stretch raises a query's largest score.
#if defined(C2L_SIMD_ATTENTION_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_ATTENTION_LANES_INL_H
#undef C2L_SIMD_ATTENTION_LANES_INL_H
#else
#define C2L_SIMD_ATTENTION_LANES_INL_H
#endif

#include <algorithm>
#include <bitset>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/attention.h"
#include "operators/cpu/simd/cache_lines.h"
#include "operators/cpu/simd/math-inl.h"
#include "operators/cpu/simd/transpose.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// The register tile: with a vector for each column and one broadcast, it takes 28 of 32 registers or all 16.
constexpr int kLaneTileRows = HWY_TARGET == HWY_AVX2 || kLanes == 1 ? 4 : 8;
constexpr int kMaxVectors = 3;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline MatrixView Rows(MatrixView matrix, int64_t first, int64_t count) {
  if (matrix.data != nullptr) matrix.data += first * matrix.row_stride;
  matrix.rows = count;
  return matrix;
}

inline MatrixView Transposed(const MatrixView& m) { return {m.data, m.cols, m.rows, m.col_stride, m.row_stride}; }

inline void CopyTransposed(const MatrixView& from, float* to, int64_t to_stride) {
  if (from.col_stride == 1 && from.row_stride != 0) {
    return simd::Transpose({from.rows, from.cols, from.row_stride, to_stride}, from.data, to);
  }
  for (int64_t j = 0; j < from.cols; ++j, to += to_stride) {
    const float* const column = from.data + j * from.col_stride;
    if (from.row_stride == 0) {
      ForEachVector(from.rows, [&](int64_t i, auto lanes) HWY_ATTR { lanes.Store(Splat(*column), to + i); });
    } else {
      for (int64_t i = 0; i < from.rows; ++i) to[i] = column[i * from.row_stride];
    }
  }
}

// The hardware does not foresee the rows of one head if they are far apart.
HWY_INLINE void PrefetchRows(const MatrixView& matrix, int64_t first, int64_t count = kLaneTileRows) {
  if (matrix.col_stride != 1 || matrix.row_stride < matrix.cols + 2 * kLineFloats) return;
  for (int64_t i = first; i < std::min(first + count, matrix.rows); ++i) {
    for (int64_t j = 0; j < matrix.cols; j += kLineFloats) __builtin_prefetch(matrix.data + i * matrix.row_stride + j);
  }
}

// Cheaper than exp(x), and the half cancels when the weights are divided by their sum.
HWY_INLINE Vec HalfExp(Vec x) { return HalfExp2(x * Splat(std::numbers::log2e_v<float>)); }

using QuerySet = std::bitset<kMaxBlockQueries>;

// Calls `body(first, part, vectors)` for parts of the block that have up to kMaxVectors vectors of queries. They are of
// nearly equal width: a last one of one vector would leave the multipliers idle.
template <class Body>
HWY_INLINE void ForEachPart(const QueryBlock& block, const Body& body) {
  const int64_t vectors = CeilDiv(block.q.rows, kLanes);
  for (int64_t parts = CeilDiv(vectors, kMaxVectors), done = 0; parts > 0; --parts) {
    const int64_t width = CeilDiv(vectors - done, parts);
    const int64_t first = done * kLanes;
    body(first, block.Queries(first, std::min(width * kLanes, block.q.rows - first)), width);
    done += width;
  }
}

// The state of up to kVectors vectors of queries. Every buffer has a row of kWidth floats for each key of a stretch, or
// for each element of a query or of a result.
template <int kVectors>
class QueryLanes {
 public:
  static constexpr int kWidth = kVectors * kLanes;

  QueryLanes(const QueryBlock& block, const Weighting& weighting, float* scratch)
      : block_(block),
        weighting_(weighting),
        scores_(scratch),
        masks_(scores_ + kStretchKeys * kWidth),
        queries_(masks_ + kStretchKeys * kWidth),
        results_(queries_ + block.q.cols * kWidth) {
    std::fill_n(tops_, kWidth, std::max(weighting.sink, std::numeric_limits<float>::lowest()));
    if (weighting.sink != -kInfinity) std::fill_n(sums_, kWidth, 0.5F);  // What HalfExp makes of the top.
    for (int64_t i = 0; i < block.q.rows; ++i) {
      const VisibleKeys& visible = block.visible[i * block.visible_stride];
      any_ = {std::min(any_.begin, visible.begin), std::max(any_.end, visible.end)};
      all_ = {std::max(all_.begin, visible.begin), std::min(all_.end, visible.end)};
      unmasked_end_ = std::min(unmasked_end_, visible.unmasked_end);
    }
  }

  // The keys that some query sees.
  KeyRange keys() const { return any_; }
  float* queries() const { return queries_; }
  float* scores() const { return scores_; }
  float* results() const { return results_; }
  const float* tops() const { return tops_; }
  const float* sums() const { return sums_; }
  const float* carries() const { return carries_; }

  void LoadQueries() {
    const int64_t floats = block_.q.cols * kWidth;
    if (block_.q.rows < kWidth) std::fill_n(queries_, floats, 0);
    CopyTransposed(block_.q, queries_, kWidth);
    const Vec scale = Splat(weighting_.scale);
    for (int64_t i = 0; i < floats; i += kLanes) Whole::Store(Whole::Load(queries_ + i) * scale, queries_ + i);
  }

  // `multiply(i)` must store the products of the queries with kLaneTileRows keys, from the stretch's i-th. This makes
  // them scores, and masks them.
  template <class Multiply>
  void Score(KeyRange keys, const Multiply& multiply) {
    // The tiles share the fetching of the mask, which may be as large as all the scores.
    const bool is_masked = block_.mask.data != nullptr && block_.mask.row_stride != 0 && keys.end > unmasked_end_;
    const MatrixView mask = Transposed(Rows(Transposed(block_.mask), keys.begin, keys.size()));
    const int64_t mask_rows = CeilDiv(mask.rows, CeilDiv(keys.size(), kLaneTileRows));
    for (int64_t i = 0; i < keys.size(); i += kLaneTileRows) {
      if (is_masked) PrefetchRows(mask, i / kLaneTileRows * mask_rows, mask_rows);
      multiply(i);
    }
    if (const float cap = weighting_.softcap; cap > 0)
      simd::Activate({Activation::Kind::kScaledTanh, cap, 1 / cap}, scores_, scores_, keys.size() * kWidth);
    const int64_t all_begin = std::clamp(all_.begin, keys.begin, keys.end);
    const int64_t all_end = std::clamp(all_.end, all_begin, keys.end);
    Mask<false>(keys, {keys.begin, all_begin});
    Mask<true>(keys, {std::clamp(unmasked_end_, all_begin, all_end), all_end});
    Mask<false>(keys, {all_end, keys.end});
    if (keys.end == any_.end) PrefetchRows({block_.y, block_.q.rows, block_.v.cols, block_.y_stride}, 0, kWidth);
  }

  // Turns the scores into weights that are not yet divided by their sum. In the place of each vector it stores
  // `keep(key, vector, weights)`.
  template <class Keep>
  void Exponentiate(int64_t keys, const Keep& keep) {
    float* const begin = scores_;
    const float* const end = begin + keys * kWidth;
    Vec tops[kVectors];
    Vec sums[kVectors];
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) {
      tops[j] = Whole::Load(tops_ + j * kLanes);
      sums[j] = Splat(0);
    }
    for (const float* row = begin; row != end; row += kWidth) {
#pragma GCC unroll 3
      for (int j = 0; j < kVectors; ++j) tops[j] = hn::Max(tops[j], Whole::Load(row + j * kLanes));
    }
    for (int64_t key = 0; key < keys; ++key) {
      float* const row = begin + key * kWidth;
#pragma GCC unroll 3
      for (int j = 0; j < kVectors; ++j) {
        const Vec weight = HalfExp(Whole::Load(row + j * kLanes) - tops[j]);
        sums[j] += weight;
        Whole::Store(keep(key, j, weight), row + j * kLanes);
      }
    }
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) {
      const Vec carry = Splat(2) * HalfExp(Whole::Load(tops_ + j * kLanes) - tops[j]);
      Whole::Store(carry, carries_ + j * kLanes);
      Whole::Store(hn::MulAdd(Whole::Load(sums_ + j * kLanes), carry, sums[j]), sums_ + j * kLanes);
      Whole::Store(tops[j], tops_ + j * kLanes);
    }
  }

  // Stores the results. Returns the queries that must be done again on their own: those that need their skipped keys,
  // and those whose result is not finite, which may be the fault of a key that only their neighbours see.
  QuerySet Finish() {
    StoreResults();
    QuerySet unfinished;
    for (int64_t i = 0; i < block_.q.rows; ++i) {
      const bool needs_skipped = tops_[i] <= kLowScore && block_.visible[i * block_.visible_stride].skips();
      unfinished[i] = needs_skipped || std::isnan(probes_[i]);
    }
    return unfinished;
  }

 private:
  // Masks the scores of `part` of the stretch `keys`. With kAllSee, that is among the visible keys of every query.
  template <bool kAllSee>
  void Mask(KeyRange keys, KeyRange part) {
    if (part.size() == 0) return;
    const bool has_mask = block_.mask.data != nullptr;
    if (has_mask) CopyTransposed(Transposed(Rows(Transposed(block_.mask), part.begin, part.size())), masks_, kWidth);
    float begins[kWidth] = {};  // Each query's keys, counted from the start of the part.
    float ends[kWidth] = {};
    for (int64_t i = 0; !kAllSee && i < block_.q.rows; ++i) {
      begins[i] = static_cast<float>(block_.visible[i * block_.visible_stride].begin - part.begin);
      ends[i] = static_cast<float>(block_.visible[i * block_.visible_stride].end - part.begin);
    }
    float* const scores = scores_ + (part.begin - keys.begin) * kWidth;
    const Vec fill = Splat(weighting_.fill);
    for (int64_t key = 0; key < part.size(); ++key) {
      const Vec index = Splat(static_cast<float>(key));
#pragma GCC unroll 3
      for (int j = 0; j < kWidth; j += kLanes) {
        const Vec mask = has_mask ? Whole::Load(masks_ + key * kWidth + j) : Splat(0);
        const Vec score = hn::IfThenElse(mask <= fill, mask, Whole::Load(scores + key * kWidth + j) + mask);
        const auto is_seen = hn::And(index >= Whole::Load(begins + j), index < Whole::Load(ends + j));
        Whole::Store(kAllSee ? score : hn::IfThenElse(is_seen, score, Splat(-kInfinity)), scores + key * kWidth + j);
      }
    }
  }

  void StoreResults() {
    for (int j = 0; j < kWidth; j += kLanes) {
      const Vec sum = Whole::Load(sums_ + j);
      const Vec factor = Splat(1) / sum;
      const auto is_zero = weighting_.zeros == Weighting::Zeros::kAlways        ? hn::Not(sum > Splat(0))
                           : weighting_.zeros == Weighting::Zeros::kIfAllHidden ? sum == Splat(0)
                                                                                : hn::FirstN(Tag(), 0);
      float* const end = results_ + block_.v.cols * kWidth + j;
      Vec total = Splat(0);
      for (float* at = results_ + j; at != end; at += kWidth) {
        const Vec result = hn::IfThenZeroElse(is_zero, Whole::Load(at) * factor);
        total += result;
        Whole::Store(result, at);
      }
      Whole::Store(total * Splat(0), probes_ + j);
    }
    simd::Transpose({block_.v.cols, block_.q.rows, kWidth, block_.y_stride}, results_, block_.y);
  }

  const QueryBlock& block_;
  const Weighting& weighting_;
  float* scores_;
  float* masks_;
  float* queries_;
  float* results_;
  KeyRange any_ = {std::numeric_limits<int64_t>::max(), 0};  // The keys that some query sees.
  KeyRange all_ = {0, std::numeric_limits<int64_t>::max()};  // Those that all see.
  int64_t unmasked_end_ = all_.end;                          // Of the first of these, whose masks are all zero.
  float tops_[kWidth];                                       // The largest score so far.
  float sums_[kWidth] = {};                                  // Of the weights.
  float carries_[kWidth];                                    // By what the last stretch shrank the earlier weights.
  float probes_[kWidth];                                     // NaN where a result is not finite.
};

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
