#include "operators/cpu/simd/scatter.h"

#include <algorithm>

#include "caffe2_lite/base/machine.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/scatter.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// Ends with ever narrower vectors, since a load cannot take what a masked store has just written to the same row.
template <int kWidth, class Function>
HWY_INLINE void CombineTail(const Function& function, const float* x, float* y, int64_t count) {
  if constexpr (kWidth > 0) {
    const hn::CappedTag<float, kWidth> tag;
    const int64_t done = count & kWidth;
    if (done != 0) hn::StoreU(function(hn::LoadU(tag, y), hn::LoadU(tag, x)), tag, y);
    CombineTail<kWidth / 2>(function, x + done, y + done, count);
  }
}

template <class Function>
void CombineEach(Function function, const float* x, const int64_t* from, float* y, const int64_t* to, int64_t count,
                 int64_t length) {
  constexpr int64_t kLine = kAlignment / sizeof(float);
  constexpr int64_t kRowsAhead = 6;
  // The processor follows a long row by itself.
  const int64_t prefetched = std::min(length, 8 * kLine);
  const int64_t whole = length / kLanes * kLanes;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t next = std::min(i + kRowsAhead, count - 1);
    for (int64_t j = 0; j < prefetched; j += kLine) {
      __builtin_prefetch(x + from[next] + j);
      __builtin_prefetch(y + to[next] + j);
    }
    const float* const update = x + from[i];
    float* const row = y + to[i];
    for (int64_t j = 0; j < whole; j += kLanes)
      Whole::Store(function(Whole::Load(row + j), Whole::Load(update + j)), row + j);
    if (whole < length) CombineTail<kLanes / 2>(function, update + whole, row + whole, length);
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
