#include "operators/simd/cells.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/simd/cells.cc"
#include <hwy/foreach_target.h>

#include "operators/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

HWY_FLATTEN void LstmCell(const float* x, const float* r, const float* c_before, float* h, float* c, int64_t size) {
  ForEachVector(size, [&](int64_t i, auto lanes) HWY_ATTR {
    const auto gate = [&](int g) HWY_ATTR { return lanes.Load(x + g * size + i) + lanes.Load(r + g * size + i); };
    const Vec cell = hn::MulAdd(Sigmoid(gate(2)), lanes.Load(c_before + i), Sigmoid(gate(0)) * Tanh(gate(3)));
    lanes.Store(Sigmoid(gate(1)) * Tanh(cell), h + i);
    lanes.Store(cell, c + i);
  });
}

HWY_FLATTEN void GruCell(const float* x, const float* r, const float* candidate, const float* h_before, float* h,
                         int64_t size) {
  ForEachVector(size, [&](int64_t i, auto lanes) HWY_ATTR {
    const auto gate = [&](int g)
                          HWY_ATTR { return Sigmoid(lanes.Load(x + g * size + i) + lanes.Load(r + g * size + i)); };
    const Vec recurrent = candidate != nullptr ? lanes.Load(candidate + i) : gate(1) * lanes.Load(r + 2 * size + i);
    const Vec n = Tanh(lanes.Load(x + 2 * size + i) + recurrent);
    const Vec z = gate(0);
    lanes.Store(hn::MulAdd(z, lanes.Load(h_before + i), (Splat(1) - z) * n), h + i);
  });
}

HWY_FLATTEN void GruReset(const float* x, const float* r, const float* h_before, float* reset, int64_t size) {
  ForEachVector(size, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.Store(Sigmoid(lanes.Load(x + size + i) + lanes.Load(r + size + i)) * lanes.Load(h_before + i), reset + i);
  });
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(LstmCell);
HWY_EXPORT(GruCell);
HWY_EXPORT(GruReset);

void LstmCell(const float* x, const float* r, const float* c_before, float* h, float* c, int64_t size) {
  HWY_DYNAMIC_DISPATCH(LstmCell)(x, r, c_before, h, c, size);
}

void GruCell(const float* x, const float* r, const float* candidate, const float* h_before, float* h, int64_t size) {
  HWY_DYNAMIC_DISPATCH(GruCell)(x, r, candidate, h_before, h, size);
}

void GruReset(const float* x, const float* r, const float* h_before, float* reset, int64_t size) {
  HWY_DYNAMIC_DISPATCH(GruReset)(x, r, h_before, reset, size);
}

}  // namespace caffe2_lite::simd
#endif
