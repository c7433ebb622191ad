// Vector kernels that normalise contiguous rows. In each, `y` may be `x`.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// `scale` and `bias` have one element for each column, and `bias` may be null.
void LayerNorm(const float* x, const float* scale, const float* bias, float epsilon, float* y, int64_t rows,
               int64_t cols);

// LayerNorm without the mean and the bias.
void RmsNorm(const float* x, const float* scale, float epsilon, float* y, int64_t rows, int64_t cols);

// The sums of x - origin and of its squares. They stay accurate however long the row is.
struct Deviations {
  double sum = 0;
  double squares = 0;
};
Deviations SumDeviations(const float* x, int64_t count, float origin);

// y = x * scale + shift, likewise by column.
void ScaleAndShift(const float* x, const float* scale, const float* shift, float* y, int64_t rows, int64_t cols);

// y = (x - origin) * scale + shift.
void ScaleAbout(const float* x, float origin, float scale, float shift, float* y, int64_t count);

}  // namespace caffe2_lite::simd
