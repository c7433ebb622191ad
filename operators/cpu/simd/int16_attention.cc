// Queries and keys are scaled by their 2-norms, as int16-inl.h describes. A value is scaled by its largest element, and
// that scale joins the key's weight. The weights of a stretch are then scaled by their sum, which bounds the second
// product. So a key without weight has no say in any scale but its own.
//
// Whatever cannot be rounded well is refused by making its scores NaN. Masks hide those as they would any other NaN,
// and the queries that they do reach are computed again in float32.
#include "operators/cpu/simd/int16_attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/cache_lines.h"
#include "operators/cpu/simd/gemv.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/int16_attention.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/attention_lanes-inl.h"
#include "operators/cpu/simd/dot-inl.h"
#include "operators/cpu/simd/int16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// Where the parts of RoundedKeys::memory begin, in floats or words.
struct KeyLayout {
  KeyLayout(int64_t keys, int64_t size, int64_t value_size)
      : key_stride(RoundUp(CeilDiv(size, 2), kLineFloats)),
        pair_stride(StaggeredStride(value_size)),
        value_scales(RoundUp(keys, kLineFloats)),
        key_words(CheckedMul(2, value_scales)),
        value_words(CheckedAdd(key_words, CheckedMul(value_scales, key_stride))),
        spare_results(CheckedAdd(value_words, CheckedMul(value_scales / 2, pair_stride))),
        end(CheckedAdd(spare_results, CheckedMul(kMaxBlockQueries, value_size))) {}

  int64_t key_stride;
  int64_t pair_stride;  // An odd number of cache lines, since a tile reads down a column.
  int64_t key_scales = 0;
  int64_t value_scales;
  int64_t key_words;    // [key, word], where the two halves of a key share words.
  int64_t value_words;  // [pair of keys, element]
  int64_t spare_results;
  int64_t end;
};

}  // namespace

int64_t RoundedKeyFloats(int64_t keys, int64_t size, int64_t value_size) {
  return KeyLayout(keys, size, value_size).end;
}

// The queries must pay for rounding the keys, the keys for rounding the queries, and a head's size for rounding its
// weights. At these limits AVX2 without the dot instruction gains 2% to 9%, and with 49 tokens it loses up to 11%.
bool Int16AttentionPays(int64_t queries, int64_t keys, int64_t size, int64_t value_size) {
  const auto [least, most] = std::minmax(size, value_size);
  return kMultipliesInt16 && least >= 32 && most <= kMaxSegment && keys >= 64 && queries >= (least >= 64 ? 48 : 96);
}

#if C2L_TARGET_HAS_AVX2

namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// So many keys are rounded together, so that the latencies of their scales overlap.
constexpr int64_t kGroupKeys = 16;
static_assert(kLineFloats % kGroupKeys == 0, "KeyLayout must hold whole groups");

// The largest element of a value, and the most that the weights of a stretch add up to. These two leave errors of about
// the same size.
constexpr float kValueTop = 16383;
constexpr float kWeightSum = 130900;
static_assert((kWeightSum + kStretchKeys) * kValueTop < 0x1p31F);

// A value is refused unless it is zero or its largest element is in this range. Its scale is stored divided by the
// lower end, so that the product with a weight is never denormal, which would be slow.
constexpr float kLeastValue = 0x1p-40F;
constexpr float kMostValue = 0x1p60F;
// Weights that add up to less, in those units, are too small to matter.
constexpr float kLeastWeightSum = 0x1p-20F;
// A value is also refused if over a third of its elements are so far below the largest that they keep only 7 bits.
constexpr int16_t kFaintCode = 128;

// The error of a score is about 1.2e-5 times the norms of its query and key, whatever the score. It is refused if the
// product of those is above 512, unless it is too low to have weight even at the largest error.
constexpr float kMaxScaleProduct = 512 / (kNarrowNorm * kNarrowNorm);
constexpr float kLargestCodeError = 32 * kNarrowNorm;
constexpr float kWeightlessGap = 20;

// What rounds the vectors whose squares add up to `squares`, and what one of their codes then stands for.
struct NormScale {
  HWY_INLINE explicit NormScale(Vec squares) {
    const Vec norm = hn::Sqrt(AtLeast(squares, Splat(kLeastSquares)));
    factor = Splat(kNarrowNorm) / norm;
    scale = hn::IfThenElse(norm < Splat(kInfinity), norm * Splat(1 / kNarrowNorm), Splat(kNaN));
  }

  Vec factor;
  Vec scale;
};

// Reads and extends the RoundedKeys of a block.
class KeyWords {
 public:
  KeyWords(const QueryBlock& block, RoundedKeys& rounded)
      : k_(block.k), v_(block.v), rounded_(rounded), layout_(k_.rows, k_.cols, v_.cols) {}

  const KeyLayout& layout() const { return layout_; }
  float* KeyScales(int64_t key) const { return rounded_.memory + layout_.key_scales + key; }
  float* ValueScales(int64_t key) const { return rounded_.memory + layout_.value_scales + key; }
  int32_t* Key(int64_t key) const { return Words(layout_.key_words + key * layout_.key_stride); }
  int32_t* ValuePair(int64_t even_key) const { return Words(layout_.value_words + even_key / 2 * layout_.pair_stride); }

  // Rounds those of the keys that are not yet.
  void Cover(KeyRange keys) {
    KeyRange& done = rounded_.done;
    const int64_t begin = keys.begin / kGroupKeys * kGroupKeys;
    if (begin > done.end || keys.end < done.begin) done = {begin, begin};
    for (int64_t first = begin; first < done.begin; first += kGroupKeys) RoundGroup(first);
    done.begin = std::min(done.begin, begin);
    for (; done.end < keys.end; done.end += kGroupKeys) RoundGroup(done.end);
  }

 private:
  int32_t* Words(int64_t offset) const { return reinterpret_cast<int32_t*>(rounded_.memory + offset); }

  HWY_NOINLINE HWY_FLATTEN void RoundGroup(int64_t first) const {
    // In the place of a key that must not be read, the nearest that may is rounded again.
    const float* keys[kGroupKeys];
    const float* values[kGroupKeys];
    for (int64_t i = 0; i < kGroupKeys; ++i) {
      const int64_t key = std::clamp(first + i, rounded_.readable.begin, rounded_.readable.end - 1);
      keys[i] = k_.data + key * k_.row_stride;
      values[i] = v_.data + key * v_.row_stride;
    }
    RoundKeys(first, keys);
    RoundValues(first, values);
  }

  HWY_INLINE void RoundKeys(int64_t first, const float* const* keys) const {
    const int64_t size = k_.cols;
    const int64_t half = CeilDiv(size, 2);
    float factors[kGroupKeys];
    for (int64_t i = 0; i < kGroupKeys; ++i) {
      PrefetchRows(v_, first + i, 1);
      Vec squares = Splat(0);
      ForEachVector(size, [&, key = keys[i]](int64_t j, auto lanes) HWY_ATTR {
        const Vec v = lanes.Load(key + j);
        squares = hn::MulAdd(v, v, squares);
      });
      factors[i] = Sum(squares);
    }
    for (int64_t i = 0; i < kGroupKeys; i += kLanes) {
      const NormScale norm(Whole::Load(factors + i));
      Whole::Store(norm.factor, factors + i);
      Whole::Store(norm.scale, KeyScales(first + i));
    }
    for (int64_t i = 0; i < kGroupKeys; ++i) {
      const float* const key = keys[i];
      const Vec factor = Splat(factors[i]);
      int32_t* const words = Key(first + i);
      int64_t j = 0;
      for (; half + j + kLanes <= size; j += kLanes)
        StoreInts(Whole(), RoundToWords(Whole::Load(key + j), Whole::Load(key + half + j), factor), words + j);
      if (j == half) continue;
      const Vec high = Part{size - half - j}.Load(key + half + j);
      StoreInts(Whole(), RoundToWords(Part{half - j}.Load(key + j), high, factor), words + j);
    }
  }

  HWY_INLINE void RoundValues(int64_t first, const float* const* values) const {
    const int64_t size = v_.cols;
    float factors[kGroupKeys];
    for (int64_t i = 0; i < kGroupKeys; ++i) {
      PrefetchRows(k_, first + kGroupKeys + i, 1);
      Ints largest = SplatInt(0);  // As an integer, a NaN is the largest of all.
      ForEachVector(size, [&, value = values[i]](int64_t j, auto lanes) HWY_ATTR {
        largest = hn::Max(largest, hn::BitCast(IntTag(), hn::Abs(lanes.Load(value + j))));
      });
      factors[i] = hn::GetLane(hn::BitCast(Tag(), hn::MaxOfLanes(IntTag(), largest)));
    }
    for (int64_t i = 0; i < kGroupKeys; i += kLanes) {
      const Vec largest = Whole::Load(factors + i);
      const auto suits = hn::And(largest >= Splat(kLeastValue), largest <= Splat(kMostValue));
      Whole::Store(hn::IfThenElseZero(suits, Splat(kValueTop) / largest), factors + i);
      Whole::Store(hn::IfThenElseZero(suits, largest * Splat(1 / kLeastValue)), ValueScales(first + i));
      float* const key_scales = KeyScales(first + i);
      Whole::Store(hn::IfThenElse(hn::Or(suits, largest == Splat(0)), Whole::Load(key_scales), Splat(kNaN)),
                   key_scales);
    }
    const hn::Repartition<int16_t, Tag> codes;
    for (int64_t i = 0; i < kGroupKeys; i += 2) {
      int32_t* const words = ValuePair(first + i);
      const float* const low = values[i];
      const float* const high = values[i + 1];
      const Vec low_factor = Splat(factors[i]);
      const Vec high_factor = Splat(factors[i + 1]);
      auto small = hn::Zero(codes);  // Counts the codes that are faint or zero.
      ForEachVector(size, [&](int64_t j, auto lanes) HWY_ATTR {
        const Ints pairs = RoundToWords(lanes.Load(low + j) * low_factor, lanes.Load(high + j) * high_factor, Splat(1));
        StoreInts(Whole(), pairs, words + j);
        small -= hn::VecFromMask(codes, hn::Abs(hn::BitCast(codes, pairs)) < hn::Set(codes, kFaintCode + 1));
      });
      const int32_t counts = hn::GetLane(hn::SumOfLanes(IntTag(), hn::BitCast(IntTag(), small)));
      if (AreMany(counts & 0xFFFF) && IsNarrow(low, factors[i])) *KeyScales(first + i) = kNaN;
      if (AreMany(counts >> 16) && IsNarrow(high, factors[i + 1])) *KeyScales(first + i + 1) = kNaN;
    }
  }

  bool AreMany(int64_t elements) const { return 3 * elements > v_.cols; }

  bool IsNarrow(const float* value, float factor) const {
    return AreMany(
        std::count_if(value, value + v_.cols, [&](float v) { return v != 0 && std::abs(v) * factor < kFaintCode; }));
  }

  const MatrixView& k_;
  const MatrixView& v_;
  RoundedKeys& rounded_;
  KeyLayout layout_;
};

// The operands of a register tile, whose rows are keys or the elements of values.
struct WordTile {
  const int32_t* a;
  int64_t a_stride;  // From key to key, or from pair to pair.
  const int32_t* b;  // Dense and aligned, as are the lanes' scales and c.
  int64_t depth;
  const float* lane_scales;
  const float* other_scales;  // Of the keys, or by which c is carried.
  float* c;
};

// A row of b.
template <bool kDot, int kVectors>
struct WordRow {
  HWY_INLINE explicit WordRow(const int32_t* b) {
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) words[j] = LoadInts(Whole(), b + j * kLanes);
  }
  HWY_INLINE void AddTo(Ints (&sums)[kVectors], Ints a) const { AccumulatePairProducts<kDot>(sums, a, words); }

  Ints words[kVectors];
};

#if HWY_TARGET == HWY_AVX2
// Without the dot instruction the products take a register, which leaves none for the third vector.
template <>
struct WordRow<false, 3> {
  HWY_INLINE explicit WordRow(const int32_t* b)
      : first(LoadInts(Whole(), b)), second(LoadInts(Whole(), b + kLanes)), third(b + 2 * kLanes) {}

  HWY_INLINE void AddTo(Ints (&sums)[3], Ints a) const {
    __m256i last = sums[2].raw;
    __m256i products;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+x"(last), "=&x"(products)
                 : "x"(a.raw), "m"(*reinterpret_cast<const __m256i*>(third)));
    Ints two[] = {sums[0], sums[1]};
    AccumulatePairProducts<false>(two, a, {first, second});
    sums[0] = two[0];
    sums[1] = two[1];
    sums[2] = Ints{last};
  }

  Ints first;
  Ints second;
  const int32_t* third;
};
#endif

// With kScores, c = a * b for kLaneTileRows keys. Otherwise c = c * carry + transpose(a) * b.
template <bool kDot, int kVectors, bool kScores>
HWY_NOINLINE HWY_FLATTEN void MultiplyWords(const WordTile& tile) {
  constexpr int kWidth = kVectors * kLanes;
  const int32_t* rows[kLaneTileRows];
  Ints sums[kLaneTileRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kLaneTileRows; ++i) {
    rows[i] = tile.a + (kScores ? Opaque(i * tile.a_stride) : i);
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) sums[i][j] = SplatInt(0);
  }
  const int64_t step = kScores ? 1 : tile.a_stride;
  const int32_t* b = tile.b;
  const int32_t* const end = b + tile.depth * kWidth;
  for (int64_t k = 0; b != end; b += kWidth, k += step) {
    const WordRow<kDot, kVectors> row(b);
#pragma GCC unroll 8
    for (int i = 0; i < kLaneTileRows; ++i) row.AddTo(sums[i], SplatInt(rows[i][k]));
  }
  float* const c = tile.c;
  const float* const lane_scales = tile.lane_scales;
  const float* const others = tile.other_scales;
#pragma GCC unroll 8
  for (int i = 0; i < kLaneTileRows; ++i) {
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) {
      float* const at = c + i * kWidth + j * kLanes;
      const Vec v = hn::ConvertTo(Tag(), sums[i][j]) * Whole::Load(lane_scales + j * kLanes);
      Whole::Store(kScores ? v * Splat(others[i]) : hn::MulAdd(Whole::Load(at), Whole::Load(others + j * kLanes), v),
                   at);
    }
  }
}

// The attention of up to kVectors vectors of queries. Their words, and those of the weights, replace the floats.
template <int kVectors>
class Int16Lanes {
 public:
  Int16Lanes(const QueryBlock& block, const Weighting& weighting, KeyWords& words, float* scratch)
      : block_(block), words_(words), lanes_(block, weighting, scratch) {}

  // Returns the queries that must be done again in float32.
  QuerySet Run() {
    const KeyRange all = lanes_.keys();
    const QuerySet every = QuerySet().set() >> (kMaxBlockQueries - block_.q.rows);
    if (all.size() <= 0) return every;
    RoundQueries();
    std::fill_n(lanes_.results(), RoundUp(block_.v.cols, kLaneTileRows) * kWidth, 0);
    for (int64_t first = all.begin / kLaneTileRows * kLaneTileRows; first < all.end; first += kStretchKeys) {
      const KeyRange keys = {first, std::min(first + kStretchKeys, all.end)};
      words_.Cover(keys);
      Score(keys);
      if (MayBeCoarse(keys)) RefuseCoarseScores(keys);
      Weigh(keys);
      if (Refused() == every) return every;
      Mix(keys);
    }
    return lanes_.Finish() | Refused();
  }

 private:
  static constexpr int kWidth = kVectors * kLanes;

  // Rounds `count` rows in place. Row i of the words pairs row i * step with the one that is `distance` further on.
  static HWY_INLINE void RoundRows(float* rows, int64_t count, int64_t step, int64_t distance,
                                   const Vec (&factors)[kVectors]) {
    auto* words = reinterpret_cast<int32_t*>(rows);
    const float* low = rows;
    for (int64_t i = 0; i < count / 2; ++i, low += step * kWidth, words += kWidth) {
#pragma GCC unroll 3
      for (int j = 0; j < kVectors; ++j) {
        const Vec high = Whole::Load(low + distance * kWidth + j * kLanes);
        StoreInts(Whole(), RoundToWords(Whole::Load(low + j * kLanes), high, factors[j]), words + j * kLanes);
      }
    }
    for (int j = 0; count % 2 != 0 && j < kVectors; ++j)
      StoreInts(Whole(), RoundToWords(Whole::Load(low + j * kLanes), Splat(0), factors[j]), words + j * kLanes);
  }

  void RoundQueries() {
    lanes_.LoadQueries();
    const int64_t size = block_.q.cols;
    Vec factors[kVectors];
    for (Vec& squares : factors) squares = Splat(0);
    for (const float* row = lanes_.queries(); row != lanes_.queries() + size * kWidth; row += kWidth) {
#pragma GCC unroll 3
      for (int j = 0; j < kVectors; ++j) {
        const Vec v = Whole::Load(row + j * kLanes);
        factors[j] = hn::MulAdd(v, v, factors[j]);
      }
    }
    Vec largest = Splat(0);
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) {
      const NormScale norm(factors[j]);
      factors[j] = norm.factor;
      Whole::Store(norm.scale, query_scales_ + j * kLanes);
      largest = AtLeast(largest, norm.scale);
    }
    largest_query_scale_ = hn::GetLane(hn::MaxOfLanes(Tag(), largest));
    RoundRows(lanes_.queries(), size, 1, CeilDiv(size, 2), factors);
  }

  void Score(KeyRange keys) {
    const auto multiply = uses_dot_ ? MultiplyWords<true, kVectors, true> : MultiplyWords<false, kVectors, true>;
    lanes_.Score(keys, [&](int64_t i) HWY_ATTR {
      multiply({.a = words_.Key(keys.begin + i),
                .a_stride = words_.layout().key_stride,
                .b = reinterpret_cast<const int32_t*>(lanes_.queries()),
                .depth = CeilDiv(block_.q.cols, 2),
                .lane_scales = query_scales_,
                .other_scales = words_.KeyScales(keys.begin + i),
                .c = lanes_.scores() + i * kWidth});
    });
  }

  bool MayBeCoarse(KeyRange keys) const {
    const float* const scales = words_.KeyScales(keys.begin);
    Vec largest = Splat(0);
    ForEachVector(keys.size(),
                  [&](int64_t i, auto lanes) HWY_ATTR { largest = AtLeast(largest, lanes.Load(scales + i)); });
    return !hn::AllFalse(Tag(), largest * Splat(largest_query_scale_) > Splat(kMaxScaleProduct));
  }

  void RefuseCoarseScores(KeyRange keys) {
    const float* const key_scales = words_.KeyScales(keys.begin);
    for (int j = 0; j < kWidth; j += kLanes) {
      float* const scores = lanes_.scores() + j;
      Vec top = Whole::Load(lanes_.tops() + j);
      for (int64_t key = 0; key < keys.size(); ++key) top = AtLeast(top, Whole::Load(scores + key * kWidth));
      for (int64_t key = 0; key < keys.size(); ++key) {
        const Vec scale = Whole::Load(query_scales_ + j) * Splat(key_scales[key]);
        const Vec score = Whole::Load(scores + key * kWidth);
        const auto has_weight = hn::MulAdd(scale, Splat(kLargestCodeError), score - top) > Splat(-kWeightlessGap);
        const auto is_coarse = hn::And(scale > Splat(kMaxScaleProduct), has_weight);
        Whole::Store(hn::IfThenElse(is_coarse, Splat(kNaN), score), scores + key * kWidth);
      }
    }
  }

  // Turns the scores into the words of the weights, each times the scale of its value.
  HWY_FLATTEN void Weigh(KeyRange keys) {
    const float* const value_scales = words_.ValueScales(keys.begin);
    Vec sums[kVectors];
    Vec tops[kVectors];
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) sums[j] = tops[j] = Splat(kLeastWeightSum);
    lanes_.Exponentiate(keys.size(), [&](int64_t key, int j, Vec weights) HWY_ATTR {
      const Vec scaled = weights * Splat(value_scales[key]);
      sums[j] += scaled;
      tops[j] = hn::Max(tops[j], scaled);
      return scaled;
    });
    Vec factors[kVectors];
#pragma GCC unroll 3
    for (int j = 0; j < kVectors; ++j) {
      const Vec step = hn::Max(sums[j] * Splat(1 / kWeightSum), tops[j] * Splat(1 / kNarrowNorm));
      factors[j] = Splat(1) / step;
      Whole::Store(step * Splat(kLeastValue / kValueTop), weight_scales_ + j * kLanes);
    }
    RoundRows(lanes_.scores(), keys.size(), 2, 1, factors);
  }

  void Mix(KeyRange keys) {
    const auto multiply = uses_dot_ ? MultiplyWords<true, kVectors, false> : MultiplyWords<false, kVectors, false>;
    for (int64_t i = 0; i < block_.v.cols; i += kLaneTileRows) {
      multiply({.a = words_.ValuePair(keys.begin) + i,
                .a_stride = words_.layout().pair_stride,
                .b = reinterpret_cast<const int32_t*>(lanes_.scores()),
                .depth = CeilDiv(keys.size(), 2),
                .lane_scales = weight_scales_,
                .other_scales = lanes_.carries(),
                .c = lanes_.results() + i * kWidth});
    }
  }

  // The queries that a NaN has reached.
  QuerySet Refused() const {
    uint64_t bits = 0;
    for (int j = 0; j < kWidth; j += kLanes) {
      uint64_t lanes = 0;
      hn::StoreMaskBits(Tag(), hn::IsNaN(Whole::Load(lanes_.sums() + j)), reinterpret_cast<uint8_t*>(&lanes));
      bits |= lanes << j;
    }
    return bits & ((uint64_t{1} << block_.q.rows) - 1);
  }

  const QueryBlock& block_;
  KeyWords& words_;
  QueryLanes<kVectors> lanes_;
  bool uses_dot_ = UsesDot();
  float largest_query_scale_ = 0;
  float query_scales_[kWidth];
  float weight_scales_[kWidth];
};

}  // namespace

void AttendInInt16(const QueryBlock& block, const Weighting& weighting, RoundedKeys& rounded, float* scratch) {
  if (block.q.rows <= kMaxGemvRows) return simd::Attend(block, weighting, scratch);
  KeyWords words(block, rounded);
  QuerySet refused;
  ForEachPart(block, [&](int64_t first, const QueryBlock& part, int64_t vectors) HWY_ATTR {
    refused |= (vectors == 1   ? Int16Lanes<1>(part, weighting, words, scratch).Run()
                : vectors == 2 ? Int16Lanes<2>(part, weighting, words, scratch).Run()
                               : Int16Lanes<3>(part, weighting, words, scratch).Run())
               << first;
  });
  if (refused.none()) return;

  QueryBlock again = block;
  again.y = rounded.memory + words.layout().spare_results;
  again.y_stride = block.v.cols;
  simd::Attend(again, weighting, scratch);
  for (int64_t i = 0; i < block.q.rows; ++i) {
    if (refused[i]) std::copy_n(again.y + i * again.y_stride, block.v.cols, block.y + i * block.y_stride);
  }
}

#else

void AttendInInt16(const QueryBlock& block, const Weighting& weighting, RoundedKeys& /*rounded*/, float* scratch) {
  simd::Attend(block, weighting, scratch);
}

#endif

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(RoundedKeyFloats);
HWY_EXPORT(Int16AttentionPays);
HWY_EXPORT(AttendInInt16);

int64_t RoundedKeys::Floats(int64_t keys, int64_t size, int64_t value_size) {
  return HWY_DYNAMIC_DISPATCH(RoundedKeyFloats)(keys, size, value_size);
}

bool Int16AttentionPays(int64_t queries, int64_t keys, int64_t size, int64_t value_size) {
  return HWY_DYNAMIC_DISPATCH(Int16AttentionPays)(queries, keys, size, value_size);
}

void AttendInInt16(const QueryBlock& block, const Weighting& weighting, RoundedKeys& rounded, float* scratch) {
  HWY_DYNAMIC_DISPATCH(AttendInInt16)(block, weighting, rounded, scratch);
}

}  // namespace caffe2_lite::simd
#endif
