// What lets one function serve vectors of float and vectors of double, and maps it over an array.
#if defined(C2L_SIMD_REAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_REAL_INL_H
#undef C2L_SIMD_REAL_INL_H
#else
#define C2L_SIMD_REAL_INL_H
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <new>
#include <type_traits>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

using DoubleTag = hn::ScalableTag<double>;
using Doubles = hn::Vec<DoubleTag>;

template <class V>
using LaneLimits = std::numeric_limits<hn::TFromV<V>>;
template <class V>
constexpr bool kIsSingle = sizeof(hn::TFromV<V>) == sizeof(float);
template <class V>
constexpr int kFractionBits = LaneLimits<V>::digits - 1;

// `value` in every lane.
template <class V>
HWY_INLINE V All(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

// The same, where the value depends on the precision.
template <class V>
HWY_INLINE V All(double for_floats, double for_doubles) {
  return All<V>(kIsSingle<V> ? for_floats : for_doubles);
}

template <class V>
HWY_INLINE auto BitsOf(V v) {
  return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), v);
}

template <class V, class Bits>
HWY_INLINE V FromBits(Bits bits) {
  return hn::BitCast(hn::DFromV<V>(), bits);
}

// As for floats, these keep a NaN in `v`.
#if C2L_TARGET_IS_X86
HWY_INLINE Doubles AtLeast(Doubles v, Doubles low) { return hn::Max(low, v); }
HWY_INLINE Doubles AtMost(Doubles v, Doubles high) { return hn::Min(high, v); }
#else
HWY_INLINE Doubles AtLeast(Doubles v, Doubles low) { return hn::IfThenElse(v < low, low, v); }
HWY_INLINE Doubles AtMost(Doubles v, Doubles high) { return hn::IfThenElse(v > high, high, v); }
#endif
HWY_INLINE Doubles Clip(Doubles v, Doubles low, Doubles high) { return AtMost(AtLeast(v, low), high); }

// Whole and Part, for doubles.
struct WholeDoubles {
  static HWY_INLINE Doubles Load(const double* from) { return hn::LoadU(DoubleTag(), from); }
  static HWY_INLINE void Store(Doubles v, double* to) { hn::StoreU(v, DoubleTag(), to); }
};

struct PartOfDoubles {
  HWY_INLINE Doubles Load(const double* from) const {
    double lanes[hn::MaxLanes(DoubleTag())] = {};
    std::copy_n(from, count, lanes);
    return WholeDoubles::Load(lanes);
  }
  HWY_INLINE void Store(Doubles v, double* to) const {
    double lanes[hn::MaxLanes(DoubleTag())];
    WholeDoubles::Store(v, lanes);
    std::copy_n(lanes, count, to);
  }

  size_t count;
};

// ForEachVector, for either type.
template <class T, class Body>
HWY_INLINE void ForEachVectorOf(int64_t count, const Body& body) {
  if constexpr (std::is_same_v<T, float>) {
    ForEachVector(count, body);
  } else {
    constexpr int64_t kCount = hn::MaxLanes(DoubleTag());
    for (int64_t i = 0; i + kCount <= count; i += kCount) body(i, WholeDoubles());
    if (const size_t rest = static_cast<size_t>(count) % kCount; rest > 0) body(count - rest, PartOfDoubles{rest});
  }
}

// Stores `function(v)` in `y` for each vector v of `x`. The two may be the same array.
template <class T, class Function>
HWY_INLINE void MapVectors(const T* x, T* y, int64_t count, const Function& function) {
  ForEachVectorOf<T>(count, [&](int64_t i, auto lanes) HWY_ATTR { lanes.Store(function(lanes.Load(x + i)), y + i); });
}

// ForEachVectorOf on `rows` rows of `cols` elements that begin `stride` apart. A GEMM's panel is only two vectors wide
// on AVX2, so rows of that width get no loop of their own.
template <class T, class Body>
HWY_INLINE void ForEachVectorOfRows(int64_t cols, int64_t rows, int64_t stride, const Body& body) {
  if constexpr (std::is_same_v<T, float> && kRegisters == 16 && kLanes > 1) {
    if (cols == 2 * kLanes) {
      for (int64_t at = 0; rows-- > 0; at += stride) {
        body(at, Whole());
        body(at + kLanes, Whole());
      }
      return;
    }
  }
  for (int64_t row = 0; row < rows; ++row)
    ForEachVectorOf<T>(cols, [&](int64_t i, auto lanes) HWY_ATTR { body(row * stride + i, lanes); });
}

// MapVectors on such rows.
template <class T, class Function>
HWY_INLINE void MapRows(const T* x, T* y, int64_t cols, int64_t rows, int64_t stride, const Function& function) {
  for (int64_t row = 0; row < rows; ++row) MapVectors(x + row * stride, y + row * stride, cols, function);
}

// The elements that go through one stage of a function before any goes through the next.
constexpr int64_t kStageLength = 256;

// The same with `second(v, first(v))`. A long chain of dependent instructions fills the processor's scheduler with
// work that must wait, so its two halves run faster as separate loops.
template <class T, class First, class Second>
HWY_INLINE void MapRows(const T* x, T* y, int64_t cols, int64_t rows, int64_t stride, const First& first,
                        const Second& second) {
  using V = hn::Vec<hn::ScalableTag<T>>;
  constexpr int64_t kCount = hn::MaxLanes(hn::DFromV<V>());
  // Bytes, because GCC cannot compile the implicit constructor of a struct of NEON vectors.
  using Middle = std::invoke_result_t<First, V>;
  alignas(Middle) std::byte storage[sizeof(Middle) * (kStageLength / kCount)];
  auto* const middle = reinterpret_cast<Middle*>(storage);
  for (int64_t col = 0; col < cols; col += kStageLength) {
    const int64_t length = std::min(kStageLength, cols - col);
    const int64_t step = rows > 1 ? kStageLength / kCount / ((length + kCount - 1) / kCount) : 1;
    for (int64_t row = 0; row < rows; row += step) {
      const T* const from = x + row * stride + col;
      T* const to = y + row * stride + col;
      const int64_t count = std::min(step, rows - row);
      auto* next = middle;
      ForEachVectorOfRows<T>(length, count, stride, [&](int64_t i, auto lanes) HWY_ATTR {
        ::new (next++) Middle(first(lanes.Load(from + i)));
      });
      next = middle;
      ForEachVectorOfRows<T>(length, count, stride, [&](int64_t i, auto lanes) HWY_ATTR {
        lanes.Store(second(lanes.Load(from + i), *next++), to + i);
      });
    }
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
