// Each lane of a vector is a query. So the softmax needs no sum across lanes, any head size fills the vectors, and the
// elements of K and V are only ever broadcast, which needs no packing. The keys go by a stretch at a time, whose scores
// stay in the L1 cache, and the results so far are scaled down whenever a stretch raises a query's largest score.
#include "operators/cpu/simd/attention.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <numbers>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/gemv.h"
#include "operators/cpu/simd/softmax.h"
#include "operators/cpu/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/attention.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// The register tile: with a vector for each column and one broadcast, it takes 28 of 32 registers or all 16.
constexpr int kTileRows = HWY_TARGET == HWY_AVX2 || kLanes == 1 ? 4 : 8;
constexpr int kMaxVectors = 3;
constexpr int kLineFloats = 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

MatrixView Rows(MatrixView matrix, int64_t first, int64_t count) {
  if (matrix.data != nullptr) matrix.data += first * matrix.row_stride;
  matrix.rows = count;
  return matrix;
}

MatrixView Transposed(const MatrixView& m) { return {m.data, m.cols, m.rows, m.col_stride, m.row_stride}; }

void CopyTransposed(const MatrixView& from, float* to, int64_t to_stride) {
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
HWY_INLINE void PrefetchRows(const MatrixView& matrix, int64_t first, int64_t count = kTileRows) {
  if (matrix.col_stride != 1 || matrix.row_stride < matrix.cols + 2 * kLineFloats) return;
  for (int64_t i = first; i < std::min(first + count, matrix.rows); ++i) {
    for (int64_t j = 0; j < matrix.cols; j += kLineFloats) __builtin_prefetch(matrix.data + i * matrix.row_stride + j);
  }
}

// Cheaper than exp(x), and the half cancels when the weights are divided by their sum.
HWY_INLINE Vec HalfExp(Vec x) { return HalfExp2(x * Splat(std::numbers::log2e_v<float>)); }

// c = c * carry + a * b for the kTileRows rows from `first`, or c = a * b without kCarries. b, c and `carry` are
// dense, aligned and kVectors wide. Where `a` runs out of rows, its last one is repeated.
template <int kVectors, bool kCarries>
HWY_NOINLINE void MultiplyTile(const MatrixView& a, int64_t first, const float* b, const float* carry, float* c) {
  constexpr int kWidth = kVectors * kLanes;
  c += first * kWidth;
  const float* rows[kTileRows];
  Vec sums[kTileRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kTileRows; ++i) {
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
    for (int i = 0; i < kTileRows; ++i) {
      const Vec factor = Splat(rows[i][k]);
#pragma GCC unroll 3
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kTileRows; ++i) {
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) {
      float* const at = c + i * kWidth + j * kLanes;
      if constexpr (kCarries) sums[i][j] = hn::MulAdd(Whole::Load(at), Whole::Load(carry + j * kLanes), sums[i][j]);
      Whole::Store(sums[i][j], at);
    }
  }
}

// The attention of up to kVectors vectors of queries. Every buffer has a row of kWidth floats for each key, or for each
// element of a query or of a result.
template <int kVectors>
class QueryLanes {
 public:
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

  // Returns the queries that must be done again on their own: those that need their skipped keys, and those whose
  // result is not finite, which may be the fault of a key that only their neighbours see.
  std::bitset<kMaxBlockQueries> Run() {
    PrefetchRows(block_.k, any_.begin);
    LoadQueries();
    if (any_.size() == 0) std::fill_n(results_, block_.v.cols * kWidth, 0);
    for (int64_t first = any_.begin; first < any_.end; first += kStretchKeys) {
      const Range keys = {first, std::min(first + kStretchKeys, any_.end)};
      Score(keys);
      const int64_t all_begin = std::clamp(all_.begin, keys.begin, keys.end);
      const int64_t all_end = std::clamp(all_.end, all_begin, keys.end);
      Mask<false>(keys, {keys.begin, all_begin});
      Mask<true>(keys, {std::clamp(unmasked_end_, all_begin, all_end), all_end});
      Mask<false>(keys, {all_end, keys.end});
      if (keys.end == any_.end) PrefetchRows({block_.y, block_.q.rows, block_.v.cols, block_.y_stride}, 0, kWidth);
      Exponentiate(keys.size());
      const MatrixView values = Transposed(Rows(block_.v, first, keys.size()));
      const auto multiply = first == any_.begin ? MultiplyTile<kVectors, false> : MultiplyTile<kVectors, true>;
      for (int64_t i = 0; i < values.rows; i += kTileRows) multiply(values, i, scores_, carries_, results_);
    }
    StoreResults();
    std::bitset<kMaxBlockQueries> unfinished;
    for (int64_t i = 0; i < block_.q.rows; ++i) {
      const bool needs_skipped = tops_[i] <= kLowScore && block_.visible[i * block_.visible_stride].skips();
      unfinished[i] = needs_skipped || std::isnan(probes_[i]);
    }
    return unfinished;
  }

 private:
  static constexpr int kWidth = kVectors * kLanes;

  using Range = KeyRange;

  void LoadQueries() {
    const int64_t floats = block_.q.cols * kWidth;
    if (block_.q.rows < kWidth) std::fill_n(queries_, floats, 0);
    CopyTransposed(block_.q, queries_, kWidth);
    const Vec scale = Splat(weighting_.scale);
    for (int64_t i = 0; i < floats; i += kLanes) Whole::Store(Whole::Load(queries_ + i) * scale, queries_ + i);
  }

  void Score(Range keys) {
    const MatrixView k = Rows(block_.k, keys.begin, keys.size());
    // The tiles share the fetching of the mask, which may be as large as all the scores.
    const bool is_masked = block_.mask.data != nullptr && block_.mask.row_stride != 0 && keys.end > unmasked_end_;
    const MatrixView mask = Transposed(Rows(Transposed(block_.mask), keys.begin, keys.size()));
    const int64_t mask_rows = CeilDiv(mask.rows, CeilDiv(k.rows, kTileRows));
    for (int64_t i = 0; i < k.rows; i += kTileRows) {
      if (is_masked) PrefetchRows(mask, i / kTileRows * mask_rows, mask_rows);
      PrefetchRows(block_.k, keys.begin + i + kTileRows);
      PrefetchRows(block_.v, keys.begin + i);
      MultiplyTile<kVectors, false>(k, i, queries_, nullptr, scores_);
    }
    if (const float cap = weighting_.softcap; cap > 0)
      simd::Activate({Activation::Kind::kScaledTanh, cap, 1 / cap}, scores_, scores_, k.rows * kWidth);
  }

  // Masks the scores of `part` of the stretch `keys`. With kAllSee, that is among the visible keys of every query.
  template <bool kAllSee>
  void Mask(Range keys, Range part) {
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

  // Turns the scores into weights that are not yet divided by their sum.
  void Exponentiate(int64_t keys) {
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
    for (float* row = begin; row != end; row += kWidth) {
#pragma GCC unroll 3
      for (int j = 0; j < kVectors; ++j) {
        const Vec weight = HalfExp(Whole::Load(row + j * kLanes) - tops[j]);
        sums[j] += weight;
        Whole::Store(weight, row + j * kLanes);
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
  Range any_ = {std::numeric_limits<int64_t>::max(), 0};  // The keys that some query sees.
  Range all_ = {0, std::numeric_limits<int64_t>::max()};  // Those that all see.
  int64_t unmasked_end_ = all_.end;                       // Of the first of these, whose masks are all zero.
  float tops_[kWidth];                                    // The largest score so far.
  float sums_[kWidth] = {};                               // Of the weights.
  float carries_[kWidth];                                 // By what the last stretch shrank the earlier weights.
  float probes_[kWidth];                                  // NaN where a result is not finite.
};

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
  // Parts of nearly equal width: a last one of one vector would leave the multipliers idle.
  const int64_t vectors = CeilDiv(block.q.rows, kLanes);
  for (int64_t parts = CeilDiv(vectors, kMaxVectors), done = 0; parts > 0; --parts) {
    const int64_t width = CeilDiv(vectors - done, parts);
    const int64_t first = done * kLanes;
    const int64_t count = std::min(width * kLanes, block.q.rows - first);
    const QueryBlock part = block.Queries(first, count);
    const std::bitset unfinished = width == 1   ? QueryLanes<1>(part, weighting, scratch).Run()
                                   : width == 2 ? QueryLanes<2>(part, weighting, scratch).Run()
                                                : QueryLanes<3>(part, weighting, scratch).Run();
    for (int64_t i = 0; i < count; ++i) {
      if (unfinished[i]) AttendOne(part, i, part.visible[i * part.visible_stride], weighting, scratch);
    }
    done += width;
  }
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
