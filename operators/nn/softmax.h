#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace caffe2_lite {

// The plain softmax of `length` elements, at least one, that lie `stride` apart. `y` may be `x`.
template <class T>
void SoftmaxLine(const T* x, T* y, int64_t length, int64_t stride, bool logarithm) {
  const int64_t end = length * stride;
  double top = x[0];
  for (int64_t i = 0; i < end; i += stride) top = std::max<double>(top, x[i]);
  double sum = 0;
  for (int64_t i = 0; i < end; i += stride) sum += std::exp(x[i] - top);
  const double log_sum = std::log(sum);
  for (int64_t i = 0; i < end; i += stride) {
    y[i] = static_cast<T>(logarithm ? x[i] - top - log_sum : std::exp(x[i] - top) / sum);
  }
}

}  // namespace caffe2_lite
