// Sums and extremes on vectors of any element type of 4 or 8 bytes, for the reductions and the pools.
#if defined(C2L_SIMD_FOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_FOLD_INL_H
#undef C2L_SIMD_FOLD_INL_H
#else
#define C2L_SIMD_FOLD_INL_H
#endif

#include <algorithm>
#include <limits>
#include <type_traits>

#include "operators/cpu/simd/reduce.h"
#include "operators/cpu/simd/reduce_each-inl.h"
#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// Folds elements of T into lanes of State, which is T or twice as wide.
template <FoldKind kKind, class T, class State = T>
struct VectorFold {
  using Element = T;
  using D = hn::ScalableTag<State>;
  using V = hn::Vec<D>;
  static constexpr int kCount = hn::MaxLanes(D());
  static constexpr bool kIsSum = kKind != FoldKind::kMax && kKind != FoldKind::kMin;

  // What changes no state.
  static HWY_INLINE V Neutral() {
    using Limits = std::numeric_limits<State>;
    constexpr State kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr State kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return hn::Set(D(), kIsSum ? State{0} : kKind == FoldKind::kMax ? kLowest : kHighest);
  }

  // Each lane is the state of one element.
  static HWY_INLINE V Load(Whole /*lanes*/, const T* from) { return Term(hn::LoadU(hn::Rebind<T, D>(), from)); }
  // The other lanes are neutral.
  static HWY_INLINE V Load(Part lanes, const T* from) {
#if HWY_TARGET == HWY_SCALAR
    return lanes.count > 0 ? Load(Whole(), from) : Neutral();
#else
    const Part words = {lanes.count * static_cast<int64_t>(sizeof(T)) / 4};
    const auto x = hn::BitCast(hn::ScalableTag<T>(), words.Load(reinterpret_cast<const float*>(from)));
    if constexpr (sizeof(State) > sizeof(T)) {
      return Term(hn::LowerHalf(hn::Rebind<T, D>(), x));
    } else {
      return kIsSum ? Term(x) : hn::IfThenElse(hn::FirstN(D(), lanes.count), x, Neutral());
    }
#endif
  }

  // A NaN in either gives a NaN.
  static HWY_INLINE V Merge(V a, V b) {
    if constexpr (kIsSum) {
      return a + b;
    } else if constexpr (!std::is_floating_point_v<State>) {
      return kKind == FoldKind::kMax ? hn::Max(a, b) : hn::Min(a, b);
    } else {
      // These keep a NaN in `a`: see AtLeast. A lane of all ones is a NaN too.
#if C2L_TARGET_IS_X86
      const V best = kKind == FoldKind::kMax ? hn::Max(b, a) : hn::Min(b, a);
#else
      const V best = hn::IfThenElse(kKind == FoldKind::kMax ? a < b : b < a, b, a);
#endif
      return hn::Or(best, hn::VecFromMask(D(), hn::IsNaN(b)));
    }
  }

  // Calls `body(i, lanes)` for each vector of [0, count).
  template <class Body>
  static HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
    int64_t i = 0;
    for (; i + kCount <= count; i += kCount) body(i, Whole());
    if (kCount > 1 && i < count) body(i, Part{count - i});
  }

  // Folds `count` vectors, at least one, that lie `step` apart. Four chains hide the latency of each step.
  static HWY_INLINE V Run(auto lanes, const T* x, int64_t count, int64_t step) {
    V total = Load(lanes, x);
    int64_t i = 1;
    if (count >= 4) {
      V others[3] = {Load(lanes, x + step), Load(lanes, x + 2 * step), Load(lanes, x + 3 * step)};
      for (i = 4; i + 4 <= count; i += 4) {
        total = Merge(total, Load(lanes, x + i * step));
#pragma GCC unroll 3
        for (int j = 0; j < 3; ++j) others[j] = Merge(others[j], Load(lanes, x + (i + j + 1) * step));
      }
      total = Merge(Merge(total, others[0]), Merge(others[1], others[2]));
    }
    for (; i < count; ++i) total = Merge(total, Load(lanes, x + i * step));
    return total;
  }

  // Folds a row as far as one vector.
  static HWY_INLINE V Row(const T* x, int64_t length) {
    if (length < kCount) return Load(Part{length}, x);
    const V total = Run(Whole(), x, length / kCount, kCount);
    const int64_t rest = length % kCount;
    return rest == 0 ? total : Merge(total, Load(Part{rest}, x + length - rest));
  }

  // Lane i joins the lanes of `vector(i)`. From `count` on they are neutral.
  template <class Vector>
  static HWY_INLINE V Each(int64_t count, const Vector& vector) {
    V vectors[kCount];
    for (int64_t i = 0; i < kCount; ++i) vectors[i] = i < count ? vector(i) : Neutral();
    return ReduceEach<kCount>(vectors, [](V a, V b) HWY_ATTR { return Merge(a, b); });
  }

  // Lane i is the fold of row i, for up to kCount rows. Short ones advance together, and so share their branches.
  static HWY_INLINE V Rows(const T* x, int64_t rows, int64_t stride, int64_t length) {
    if (rows < kCount || length > 8 * kCount)
      return Each(rows, [&](int64_t i) HWY_ATTR { return Row(x + i * stride, length); });
    V totals[kCount];
    const Part last = {(length - 1) % kCount + 1};
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) totals[i] = Load(last, x + i * stride + length - last.count);
    for (int64_t j = 0; j < length - last.count; j += kCount) {
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i) totals[i] = Merge(totals[i], Load(Whole(), x + i * stride + j));
    }
    return ReduceEach<kCount>(totals, [](V a, V b) HWY_ATTR { return Merge(a, b); });
  }

 private:
  static HWY_INLINE V Term(auto x) {
    if constexpr (!std::is_same_v<decltype(x), V>) {
      return Term(hn::PromoteTo(D(), x));
    } else if constexpr (kKind == FoldKind::kSumOfMagnitudes) {
      return hn::Abs(x);
    } else if constexpr (kKind == FoldKind::kSumOfSquares) {
      return x * x;
    } else {
      return x;
    }
  }
};

// Calls `body(begin, count)` on bands of the elements of lines that are not rows. A kernel takes each vector of lines
// through a band in registers. Where the lines are many, a band is short, so that memory is read almost in order.
template <class Body>
HWY_INLINE void ForEachBand(const Lines& lines, const Body& body) {
  const int64_t band = lines.width > 64 ? 8 : 32;
  for (int64_t begin = 0; begin < lines.length; begin += band) body(begin, std::min(band, lines.length - begin));
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
