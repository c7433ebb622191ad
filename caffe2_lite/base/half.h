// Converting float16 and bfloat16 to and from float32. `dtype` says which of the two.
#pragma once

#include <cstdint>

#include "caffe2_lite/dtype.h"

namespace caffe2_lite {

void HalvesToFloats(DType dtype, const void* from, float* to, int64_t count);

// Rounds to nearest, ties to even.
void FloatsToHalves(DType dtype, const float* from, void* to, int64_t count);

}  // namespace caffe2_lite
