#include "operators/cpu/simd/scatter.h"

#include <algorithm>

#include "caffe2_lite/base/machine.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/scatter.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

constexpr int kLine = kAlignment / sizeof(float);

template <int kCount, class Function>
HWY_INLINE void CombineFixed(const Function& function, const float* x, float* y) {
  const hn::CappedTag<float, kCount> tag;
#pragma GCC unroll 4
  for (size_t i = 0; i < kCount; i += hn::MaxLanes(tag))
    hn::StoreU(function(hn::LoadU(tag, y + i), hn::LoadU(tag, x + i)), tag, y + i);
}

// Ends with ever narrower vectors, since a load cannot take what a masked store has just written to the same row.
template <int kWidth, class Function>
HWY_INLINE void CombineTail(const Function& function, const float* x, float* y, int64_t count) {
  if constexpr (kWidth > 0) {
    const int64_t done = count & kWidth;
    if (done != 0) CombineFixed<kWidth>(function, x, y);
    CombineTail<kWidth / 2>(function, x + done, y + done, count);
  }
}

// Goes through a row a cache line at a time, and asks for the same line of a later row.
template <class Function>
HWY_FLATTEN void CombineEach(Function function, const float* x, const int64_t* from, float* y, const int64_t* to,
                             int64_t count, int64_t length) {
  constexpr int64_t kRowsAhead = 6;
  const int64_t whole = length / kLine * kLine;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t next = std::min(i + kRowsAhead, count - 1);
    const auto prefetch = [update = x + from[next], row = y + to[next]](int64_t j) HWY_ATTR {
      __builtin_prefetch(update + j);
      __builtin_prefetch(row + j);
    };
    const float* const update = x + from[i];
    float* const row = y + to[i];
#pragma GCC unroll 2
    for (int64_t j = 0; j < whole; j += kLine) {
      prefetch(j);
      CombineFixed<kLine>(function, update + j, row + j);
    }
    if (whole == length) continue;
    prefetch(length - 1);
    CombineTail<kLine / 2>(function, update + whole, row + whole, length);
  }
}

void CombineRows(Arithmetic op, const float* x, const int64_t* from, float* y, const int64_t* to, int64_t count,
                 int64_t length) {
  const auto combine = [=](auto function) HWY_ATTR { CombineEach(function, x, from, y, to, count, length); };
  if (op == Arithmetic::kAdd) {
    combine([](auto a, auto b) HWY_ATTR { return a + b; });
  } else if (op == Arithmetic::kMul) {
    combine([](auto a, auto b) HWY_ATTR { return a * b; });
  } else if (op == Arithmetic::kMin) {
    combine([](auto a, auto b) HWY_ATTR { return hn::IfThenElse(hn::Or(b < a, hn::IsNaN(b)), b, a); });
  } else {
    combine([](auto a, auto b) HWY_ATTR { return hn::IfThenElse(hn::Or(b > a, hn::IsNaN(b)), b, a); });
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(CombineRows);

void CombineRows(Arithmetic op, const float* x, const int64_t* from, float* y, const int64_t* to, int64_t count,
                 int64_t length) {
  HWY_DYNAMIC_DISPATCH(CombineRows)(op, x, from, y, to, count, length);
}

}  // namespace caffe2_lite::simd
#endif
