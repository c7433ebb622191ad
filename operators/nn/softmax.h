#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

// The plain softmax of `length` elements, at least one, that lie `stride` apart. `y` may be `x`.
template <class T>
void SoftmaxLine(const T* x, T* y, int64_t length, int64_t stride, bool logarithm) {
  const int64_t end = length * stride;
  double top = x[0];
  for (int64_t i = 0; i < end; i += stride) top = std::max<double>(top, x[i]);
  // The terms that are 1 are counted apart, so that the others are not lost beside one of them.
  double ones = 0;
  double rest = 0;
  // Where `y` can hold the terms exactly, they are computed only once.
  const bool keeps_terms = sizeof(T) == sizeof(double) && !logarithm;
  for (int64_t i = 0; i < end; i += stride) {
    const double shifted = x[i] - top;
    const double term = std::exp(shifted);
    if (shifted == 0) {
      ones += term;
    } else {
      rest += term;
    }
    if (keeps_terms) y[i] = static_cast<T>(term);
  }
  const double sum = ones + rest;
  const double log_sum = logarithm ? std::log1p(ones - 1 + rest) : 0;
  for (int64_t i = 0; i < end; i += stride)
    y[i] = static_cast<T>(logarithm ? x[i] - top - log_sum : (keeps_terms ? y[i] : std::exp(x[i] - top)) / sum);
}

struct SoftmaxArgs {
  SoftmaxArgs(const Args& args, bool is_logarithm) : axis(args.Int("axis", -1)), logarithm(is_logarithm) {}

  int64_t axis;
  bool logarithm;
};

}  // namespace caffe2_lite
