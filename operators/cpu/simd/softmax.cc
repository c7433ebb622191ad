#include "operators/cpu/simd/softmax.h"

#include <algorithm>
#include <limits>
#include <numbers>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/softmax.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "operators/cpu/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

using enum SoftmaxResult;
using CountTag = hn::RebindToSigned<Tag>;

// Groups that are short and narrow are transposed, as many at a time as fill a buffer, so that each line has a lane.
constexpr int64_t kMinRowLength = 32;
constexpr int64_t kMinWidth = 16;
constexpr int64_t kMaxTransposedGroup = 128;
constexpr int64_t kBufferFloats = 16 * kMaxTransposedGroup;
// A row is summed in blocks of this many elements.
constexpr int64_t kBlock = 64 * kLanes;

// 2^32 exp(x) = scale * factor, for x <= 0. It is normal wherever exp(x) is not rounded to zero, and is zero from -110
// down. All the vectors take each step before any takes the next, since a processor cannot look far enough ahead to
// overlap such long chains.
template <int kCount>
struct BoostedExps {
  HWY_INLINE explicit BoostedExps(const Vec (&x)[kCount]) {
    const auto each = [](const auto& step) HWY_ATTR {
#pragma GCC unroll 4
      for (int i = 0; i < kCount; ++i) step(i);
    };
    // x = n ln 2 + r. Adding this rounds n, and leaves the exponent of the scale in the low bits.
    const Vec magic = Splat(0x1.8p23F + 127 + 32);
    constexpr float kLn2High = 0x1.62e4p-1F;
    constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
    Vec n[kCount];
    Vec r[kCount];
    each([&](int i) HWY_ATTR { r[i] = AtLeast(x[i], Splat(-110.2F)); });
    each([&](int i) HWY_ATTR { n[i] = hn::MulAdd(r[i], Splat(std::numbers::log2e_v<float>), magic); });
    each([&](int i) HWY_ATTR {
      scale[i] = hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), n[i])));
      n[i] -= magic;
    });
    each([&](int i) HWY_ATTR { r[i] = hn::NegMulAdd(n[i], Splat(kLn2High), r[i]); });
    each([&](int i) HWY_ATTR { r[i] = hn::NegMulAdd(n[i], Splat(kLn2Low), r[i]); });
    each([&](int i) HWY_ATTR { factor[i] = Splat(0.0013882532F); });
    constexpr float kCoefficients[] = {0.00836652375F, 0.0416671998F, 0.166665436F, 0.499999982F, 1, 1};
#pragma GCC unroll 6
    for (const float coefficient : kCoefficients)
      each([&](int i) HWY_ATTR { factor[i] = hn::MulAdd(factor[i], r[i], Splat(coefficient)); });
  }

  Vec scale[kCount];
  Vec factor[kCount];
};

// The sum of exp(x - top) in each lane. The boost cancels, and keeps the probabilities that are too small to be normal
// floats. For a logarithm the terms that are 1 are counted apart, so that the rest is not lost beside them.
template <SoftmaxResult kResult>
struct ExpSum {
  static HWY_INLINE ExpSum Zero() { return {Splat(0), hn::Zero(CountTag())}; }

  // Adds the terms of vectors that lie `step` apart. Probabilities keep them at the same places in `y`.
  template <int kCount>
  HWY_INLINE void AddTerms(auto lanes, const float* x, int64_t at, int64_t step, Vec top, float* y) {
    Vec shifted[kCount];
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) shifted[i] = lanes.Load(x + at + i * step) - top;
    const BoostedExps exps(shifted);
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kResult == kProbabilities) {
        const Vec term = exps.scale[i] * exps.factor[i];
        rest += term;
        lanes.Store(term, y + at + i * step);
      } else {
        // An infinite top makes every logarithm a NaN, but has a sum.
        const auto is_one = lanes.Load(x + at + i * step) == top;
        ones -= hn::BitCast(CountTag(), hn::VecFromMask(Tag(), is_one));
        rest = kResult == kLogarithms ? hn::MulAdd(hn::IfThenZeroElse(is_one, exps.scale[i]), exps.factor[i], rest)
                                      : rest + hn::IfThenZeroElse(is_one, exps.scale[i] * exps.factor[i]);
      }
    }
  }

  // That of `count` such vectors. It is bound by arithmetic, so for a row it fetches what later passes need: the same
  // part of `next`, and of `y`.
  static HWY_INLINE ExpSum Of(auto lanes, const float* x, int64_t at, int64_t count, int64_t step, Vec top, float* y,
                              const float* next) {
    ExpSum sum = Zero();
    for (; count >= 4; count -= 4, at += 4 * step) {
#pragma GCC unroll 4
      for (int64_t i = 0; next != nullptr && i < 4 * kLanes; i += 16) {
        __builtin_prefetch(next + at + i, 0, 2);
        if constexpr (kResult == kLogarithms) __builtin_prefetch(y + at + i, 1, 2);
      }
      sum.template AddTerms<4>(lanes, x, at, step, top, y);
    }
    if (count >= 2) sum.template AddTerms<2>(lanes, x, at, step, top, y);
    if (count % 2 != 0) sum.template AddTerms<1>(lanes, x, at + (count - 1) * step, step, top, y);
    return sum;
  }

  HWY_INLINE void Add(ExpSum more) {
    rest += more.rest;
    if constexpr (kResult != kProbabilities) ones += more.ones;
  }

  // Kahan's summation, in which `excess` carries the rounding error over to the next step.
  HWY_INLINE void AddExactly(ExpSum more, Vec& excess) {
    const Vec before = rest;
    more.rest -= excess;
    Add(more);
    excess = (rest - before) - more.rest;
  }

  // The reciprocal or the logarithm.
  HWY_INLINE Vec Finish() const {
    if constexpr (kResult == kProbabilities) return Splat(1) / rest;
    const Vec above_one = hn::MulAdd(rest, Splat(0x1p-32F), hn::ConvertTo(Tag(), ones) - Splat(1));
    return hn::IfThenElse(hn::IsNaN(above_one), above_one, hn::Log1p(Tag(), above_one));
  }

  Vec rest;
  hn::Vec<CountTag> ones;
};

// A NaN need not be the top, since it spreads through the sum.
HWY_INLINE Vec RowTop(const float* x, int64_t length) {
  Vec tops[2] = {Whole::Load(x + length - kLanes), Whole::Load(x + std::max<int64_t>(length - 2 * kLanes, 0))};
  for (int64_t i = 0; i + 2 * kLanes < length; i += 2 * kLanes) {
    tops[0] = hn::Max(tops[0], Whole::Load(x + i));
    tops[1] = hn::Max(tops[1], Whole::Load(x + i + kLanes));
  }
  return hn::Max(tops[0], tops[1]);
}

// Adds the terms of the first `length` elements, which are whole vectors, to `total`. Probabilities keep them in `y`.
template <SoftmaxResult kResult>
HWY_INLINE ExpSum<kResult> SumRow(const float* x, int64_t length, Vec top, ExpSum<kResult> total, const float* next,
                                  float* y) {
  Vec excess = Splat(0);
  for (int64_t begin = 0; begin < length; begin += kBlock) {
    const int64_t count = std::min(kBlock, length - begin) / kLanes;
    total.AddExactly(ExpSum<kResult>::Of(Whole(), x, begin, count, kLanes, top, y, next), excess);
  }
  return total;
}

// Up to kLanes rows go through each pass together, and share the steps across lanes. A row's last vector overlaps the
// one before, and is set aside since `y` may be `x`. The rows from `next` on follow these.
template <SoftmaxResult kResult>
HWY_INLINE void SoftmaxRows(const float* x, int64_t rows, int64_t length, const float* next, float* y) {
  using Total = ExpSum<kResult>;
  const int64_t body = (length - 1) / kLanes * kLanes;
  Vec vectors[kLanes];
  for (int64_t row = 0; row < kLanes; ++row) vectors[row] = row < rows ? RowTop(x + row * length, length) : Splat(0);
  float tops[kLanes];
  Whole::Store(ReduceEach(vectors, [](Vec a, Vec b) HWY_ATTR { return hn::Max(a, b); }), tops);

  Vec lasts[kLanes];
  hn::Vec<CountTag> ones[kLanes];
  const auto overlaps = hn::FirstN(Tag(), body + kLanes - length);
  for (int64_t row = 0, at = 0; row < kLanes; ++row, at += length) {
    Total total = {Splat(1), hn::Set(CountTag(), 1)};
    if (row < rows) {
      const Vec last = Whole::Load(x + at + length - kLanes);
      Total terms = Total::Zero();
      float unused[kLanes];
      terms.template AddTerms<1>(Whole(), x + at + length - kLanes, 0, 0, Splat(tops[row]), unused);
      lasts[row] = kResult == kProbabilities ? terms.rest : last;
      total = {hn::IfThenZeroElse(overlaps, terms.rest),
               hn::IfThenZeroElse(hn::RebindMask(CountTag(), overlaps), terms.ones)};
      total = SumRow(x + at, body, Splat(tops[row]), total, next + at, kResult == kLogSumExp ? y : y + at);
    }
    vectors[row] = total.rest;
    ones[row] = total.ones;
  }
  float norms[kLanes];
  Whole::Store(Total{SumEach(vectors), SumEach(ones)}.Finish(), norms);

  for (int64_t row = 0, at = 0; row < rows; ++row, at += length) {
    if constexpr (kResult == kLogSumExp) {
      y[row] = tops[row] + norms[row];
    } else {
      const auto finish = [top = Splat(tops[row]), norm = Splat(norms[row])](Vec v)
                              HWY_ATTR { return kResult == kProbabilities ? v * norm : v - top - norm; };
      const float* const from = kResult == kProbabilities ? y : x;
      for (int64_t i = at; i < at + body; i += kLanes) Whole::Store(finish(Whole::Load(from + i)), y + i);
      Whole::Store(finish(lasts[row]), y + at + length - kLanes);
    }
  }
}

// One group of lines, each in a lane.
template <SoftmaxResult kResult>
HWY_NOINLINE HWY_FLATTEN void SoftmaxColumns(const float* x,
                                             const Lines lines,  // NOLINT(performance-unnecessary-value-param)
                                             float* y) {
  using Total = ExpSum<kResult>;
  // One of each for each vector of lines.
  constexpr int64_t kVectors = Lines::kMaxCount / kLanes;
  Vec tops[kVectors];
  Vec rests[kVectors];
  hn::Vec<CountTag> ones[kVectors];
  Vec excesses[kVectors];
  Vec norms[kVectors];
  // Calls `body(vector, lanes, at, count)` for each vector of each band, whose first element is x[at].
  const auto sweep = [&](const auto& body) HWY_ATTR {
    ForEachBand(lines, [&](int64_t begin, int64_t count) HWY_ATTR {
      ForEachVector(lines.width,
                    [&](int64_t j, auto lanes) HWY_ATTR { body(j / kLanes, lanes, begin * lines.stride + j, count); });
    });
  };

  for (int64_t v = 0; v * kLanes < lines.width; ++v) {
    tops[v] = Splat(-std::numeric_limits<float>::infinity());
    rests[v] = excesses[v] = Splat(0);
    ones[v] = hn::Zero(CountTag());
  }
  sweep([&](int64_t v, auto lanes, int64_t at, int64_t count) HWY_ATTR {
    Vec top = tops[v];
    for (; count > 0; --count, at += lines.stride) top = hn::Max(top, lanes.Load(x + at));
    tops[v] = top;
  });
  sweep([&](int64_t v, auto lanes, int64_t at, int64_t count) HWY_ATTR {
    const Total band = Total::Of(lanes, x, at, count, lines.stride, tops[v], y, nullptr);
    Total total = {rests[v], ones[v]};
    total.AddExactly(band, excesses[v]);
    rests[v] = total.rest;
    ones[v] = total.ones;
  });
  ForEachVector(lines.width, [&](int64_t j, auto lanes) HWY_ATTR {
    const int64_t v = j / kLanes;
    norms[v] = Total{rests[v], ones[v]}.Finish();
    if (kResult == kLogSumExp) lanes.Store(tops[v] + norms[v], y + j);
  });
  if (kResult == kLogSumExp) return;
  sweep([&](int64_t v, auto lanes, int64_t at, int64_t count) HWY_ATTR {
    const Vec top = tops[v];
    const Vec norm = norms[v];
    for (; count > 0; --count, at += lines.stride)
      lanes.Store(kResult == kProbabilities ? lanes.Load(y + at) * norm : lanes.Load(x + at) - top - norm, y + at);
  });
}

// Each group is dense, and has `size` elements.
template <SoftmaxResult kResult>
HWY_INLINE void SoftmaxSmallGroups(const float* x, int64_t groups, int64_t size, int64_t length, float* y) {
  HWY_ALIGN float columns[kBufferFloats];
  const int64_t padded = RoundUp(groups, kLanes);
  const int64_t width = size / length * padded;
  for (int64_t i = 1; i <= size; ++i) Whole::Store(Splat(0), columns + i * padded - kLanes);
  simd::Transpose({groups, size, size, padded}, x, columns);
  if (kResult == kLogSumExp && size == length)
    return SoftmaxColumns<kResult>(columns, {1, 0, length, width, groups}, y);
  SoftmaxColumns<kResult>(columns, {1, 0, length, width, width}, columns);
  const int64_t results = kResult == kLogSumExp ? size / length : size;
  simd::Transpose({results, groups, padded, results}, columns, y);
}

template <SoftmaxResult kResult>
HWY_FLATTEN void SoftmaxGroups(const float* x, const Lines& lines, float* y) {
  const int64_t size = lines.group_stride;
  const bool is_small = lines.are_rows()
                            ? lines.length < kMinRowLength
                            : lines.stride == lines.width && lines.width < kMinWidth && size <= kMaxTransposedGroup;
  const int64_t step = is_small           ? kBufferFloats / std::max<int64_t>(size, 2 * lines.width) / kLanes * kLanes
                       : lines.are_rows() ? std::clamp<int64_t>(kBufferFloats / size, 1, kLanes)
                                          : 1;
  for (int64_t group = 0; group < lines.groups; group += step) {
    const int64_t count = std::min(step, lines.groups - group);
    const float* const from = x + group * size;
    float* const to = y + group * (kResult == kLogSumExp ? lines.width : size);
    if (is_small) {
      SoftmaxSmallGroups<kResult>(from, count, size, lines.length, to);
    } else if (lines.are_rows()) {
      SoftmaxRows<kResult>(from, count, size, group + 2 * count <= lines.groups ? from + count * size : from, to);
    } else {
      SoftmaxColumns<kResult>(from, lines, to);
    }
  }
}

}  // namespace

void SoftmaxLines(SoftmaxResult result, const float* x, const Lines& lines, float* y) {
  if (result == kProbabilities) return SoftmaxGroups<kProbabilities>(x, lines, y);
  if (result == kLogarithms) return SoftmaxGroups<kLogarithms>(x, lines, y);
  SoftmaxGroups<kLogSumExp>(x, lines, y);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(SoftmaxLines);

void Softmax(SoftmaxResult result, const float* x, const Lines& lines, float* y) {
  if (lines.length > 0) HWY_DYNAMIC_DISPATCH(SoftmaxLines)(result, x, lines, y);
}

}  // namespace caffe2_lite::simd
#endif
