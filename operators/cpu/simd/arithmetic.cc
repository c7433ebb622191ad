#include "operators/cpu/simd/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/arithmetic.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// Calls `body(load)`, where `load(i, lanes)` gives the operand's vector at position i.
template <class Body>
HWY_INLINE void WithOperand(const float* x, int64_t step, const Body& body) {
  if (step == 0) {
    body([value = Splat(*x)](int64_t, auto) HWY_ATTR { return value; });
  } else {
    body([x](int64_t i, auto lanes) HWY_ATTR { return lanes.Load(x + i); });
  }
}

void Binary(Arithmetic op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count) {
  if (count == 0) return;
  const auto map = [=](auto function) HWY_ATTR {
    WithOperand(a, a_step, [=](auto left) HWY_ATTR {
      WithOperand(b, b_step, [=](auto right) HWY_ATTR {
        const auto compute = [=](int64_t i, auto lanes)
                                 HWY_ATTR { lanes.Store(function(left(i, lanes), right(i, lanes)), y + i); };
        // Within a chain the operands are in the first-level cache, where the loop's own instructions count.
        int64_t i = 0;
#pragma GCC unroll 4
        for (; i + kLanes <= count; i += kLanes) compute(i, Whole());
        if (kLanes > 1 && i < count) compute(i, Part{count - i});
      });
    });
  };
  using enum Arithmetic;
  switch (op) {
    case kAdd: return map([](Vec u, Vec v) HWY_ATTR { return u + v; });
    case kSub: return map([](Vec u, Vec v) HWY_ATTR { return u - v; });
    case kMul: return map([](Vec u, Vec v) HWY_ATTR { return u * v; });
    case kDiv: return map([](Vec u, Vec v) HWY_ATTR { return u / v; });
    case kMin: return map([](Vec u, Vec v) HWY_ATTR { return hn::IfThenElse(hn::IsNaN(v), v, AtMost(u, v)); });
    case kMax: return map([](Vec u, Vec v) HWY_ATTR { return hn::IfThenElse(hn::IsNaN(v), v, AtLeast(u, v)); });
    case kPRelu: return map([](Vec u, Vec v) HWY_ATTR { return hn::IfThenElse(u < Splat(0), u * v, u); });
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Binary);

void Binary(Arithmetic op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(Binary)(op, a, a_step, b, b_step, y, count);
}

}  // namespace caffe2_lite::simd
#endif
