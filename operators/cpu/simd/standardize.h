// The two passes of normalising each column of a dense matrix, such as the channels of a channels-last image.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite::simd {

// Each has an element for each column.
struct ColumnDeviations {
  float* origin;  // Near the mean, so that a large mean does not cancel the variance.
  float* sum;     // Of x - origin, and of its squares.
  float* squares;
};
// It reads `x` twice, and sums in float32, so `rows` should be a few dozen. There must be at least one.
void SumColumnDeviations(const float* x, int64_t rows, int64_t cols, const ColumnDeviations& deviations);

struct ColumnScaling {
  const float* origin;
  const float* factor;
  const float* shift;
};
// y = activation((x - origin) * factor + shift + residual). `y` may be `x` or the residual, which may be null.
void ScaleColumns(const float* x, int64_t rows, int64_t cols, const ColumnScaling& scaling, const float* residual,
                  const Activation& activation, float* y);

}  // namespace caffe2_lite::simd
