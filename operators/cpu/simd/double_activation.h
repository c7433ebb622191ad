// Apart from activation.h, which every layer includes, since no layer needs it.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/activation.h"

namespace caffe2_lite::simd {

// As for floats. `y` may be `x`.
void ActivateDoubles(const Activation& activation, const double* x, double* y, int64_t count);

}  // namespace caffe2_lite::simd
