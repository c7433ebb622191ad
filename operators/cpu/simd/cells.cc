#include "operators/cpu/simd/cells.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/cells.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec Gate(const Gates& gates, int gate, int64_t unit, auto lanes) {
  return lanes.Load(gates.x + gate * gates.x_stride + unit) + lanes.Load(gates.r + gate * gates.r_stride + unit);
}

}  // namespace

// Two passes, since one would be a chain too long for the processor to overlap with the next.
HWY_FLATTEN void LstmCell(const Gates& gates, const float* c_before, float* h, float* c) {
  ForEachVector(gates.units, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec added = Tanh(Gate(gates, 3, i, lanes)) / SigmoidDivisor(Gate(gates, 0, i, lanes));
    lanes.Store(lanes.Load(c_before + i) / SigmoidDivisor(Gate(gates, 2, i, lanes)) + added, c + i);
  });
  ForEachVector(gates.units, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.Store(Tanh(lanes.Load(c + i)) / SigmoidDivisor(Gate(gates, 1, i, lanes)), h + i);
  });
}

HWY_FLATTEN void GruCell(const Gates& gates, const float* candidate, const float* h_before, float* h) {
  ForEachVector(gates.units, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec recurrent = candidate != nullptr
                              ? lanes.Load(candidate + i)
                              : lanes.Load(gates.r + 2 * gates.r_stride + i) / SigmoidDivisor(Gate(gates, 1, i, lanes));
    const Vec n = Tanh(lanes.Load(gates.x + 2 * gates.x_stride + i) + recurrent);
    const Vec z = Sigmoid(Gate(gates, 0, i, lanes));
    lanes.Store(hn::MulAdd(z, lanes.Load(h_before + i), (Splat(1) - z) * n), h + i);
  });
}

HWY_FLATTEN void GruReset(const Gates& gates, const float* h_before, float* reset) {
  ForEachVector(gates.units, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.Store(lanes.Load(h_before + i) / SigmoidDivisor(Gate(gates, 1, i, lanes)), reset + i);
  });
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(LstmCell);
HWY_EXPORT(GruCell);
HWY_EXPORT(GruReset);

void LstmCell(const Gates& gates, const float* c_before, float* h, float* c) {
  HWY_DYNAMIC_DISPATCH(LstmCell)(gates, c_before, h, c);
}

void GruCell(const Gates& gates, const float* candidate, const float* h_before, float* h) {
  HWY_DYNAMIC_DISPATCH(GruCell)(gates, candidate, h_before, h);
}

void GruReset(const Gates& gates, const float* h_before, float* reset) {
  HWY_DYNAMIC_DISPATCH(GruReset)(gates, h_before, reset);
}

}  // namespace caffe2_lite::simd
#endif
