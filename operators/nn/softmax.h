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
  for (int64_t i = 0; i < end; i += stride) (x[i] - top == 0 ? ones : rest) += std::exp(x[i] - top);
  const double sum = ones + rest;
  const double log_sum = std::log1p(ones - 1 + rest);
  for (int64_t i = 0; i < end; i += stride) {
    y[i] = static_cast<T>(logarithm ? x[i] - top - log_sum : std::exp(x[i] - top) / sum);
  }
}

struct SoftmaxArgs {
  SoftmaxArgs(const Args& args, bool is_logarithm) : axis(args.Int("axis", -1)), logarithm(is_logarithm) {}

  int64_t axis;
  bool logarithm;
};

}  // namespace caffe2_lite
