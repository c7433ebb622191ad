// Reduces as many vectors as there are lanes, in far fewer steps than one at a time takes.
#if defined(C2L_SIMD_REDUCE_EACH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_REDUCE_EACH_INL_H
#undef C2L_SIMD_REDUCE_EACH_INL_H
#else
#define C2L_SIMD_REDUCE_EACH_INL_H
#endif

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// Lane i of the result joins the lanes of vectors[i]. It overwrites them.
template <int kCount = kLanes, class V, class Join>
HWY_INLINE V ReduceEach(V* vectors, [[maybe_unused]] const Join& join) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kCount > 1) {
    const hn::DFromV<V> tag;
#pragma GCC unroll 8
    for (int i = 0; i < kCount; i += 2)
      vectors[i / 2] =
          join(hn::ConcatEven(tag, vectors[i + 1], vectors[i]), hn::ConcatOdd(tag, vectors[i + 1], vectors[i]));
    return ReduceEach<kCount / 2>(vectors, join);
  }
#endif
  return vectors[0];
}

template <class V>
HWY_INLINE V SumEach(V* vectors) {
  return ReduceEach(vectors, [](V a, V b) HWY_ATTR { return a + b; });
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
