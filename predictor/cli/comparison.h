// Finding where a model's blobs first leave those of a reference.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "predictor/calls/model.h"

namespace caffe2_lite::cli {

// Two floats agree when |actual - expected| <= atol + rtol * (|expected| + scale), where the scale is the largest
// magnitude in the expected blob, masks aside.
struct Tolerances {
  std::optional<double> rtol;  // By default it suits the element type.
  double atol;
};

struct Comparison {
  const Model& model;
  const BlobMap& feeds;
  std::vector<std::string> names;  // What to compare, in the order in which it is written.
  BlobMap expected;                // Those, and any weights of the reference.
  Tolerances tolerances;
};

// Prints what it finds, and returns whether all agree.
bool CompareAndReport(const Comparison& comparison);

}  // namespace caffe2_lite::cli
