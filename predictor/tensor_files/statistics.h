#pragma once

#include <cstdint>
#include <limits>

#include "caffe2_lite/blob.h"

namespace caffe2_lite {

// Of the numbers in a blob. Both parts of a complex number count, and strings and a map's keys do not.
struct Statistics {
  explicit Statistics(const Blob& blob);

  double LargestMagnitude() const;

  int64_t nans = 0;
  int64_t infinities = 0;
  int64_t zeros = 0;
  // The rest is of those that are finite.
  int64_t finite = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double mean = 0;
  double deviation = 0;  // The standard one.
};

}  // namespace caffe2_lite
