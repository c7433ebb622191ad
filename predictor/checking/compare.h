#pragma once

#include <optional>
#include <string>

#include "caffe2_lite/blob.h"

namespace caffe2_lite {

// Floats agree when |actual - expected| <= atol + rtol * |expected|, or when both are NaN.
struct Tolerance {
  double rtol = 1e-3;
  double atol = 1e-5;
};

// Says how `actual` differs from `expected`, or returns nothing if they agree. Types, shapes, and elements other than
// floats must be equal. Sequences and maps are compared entry by entry, in order.
std::optional<std::string> FindDifference(const Blob& actual, const Blob& expected, const Tolerance& tolerance);

}  // namespace caffe2_lite
