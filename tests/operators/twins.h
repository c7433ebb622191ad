// Compares the tuned path with its plain twin.
#pragma once

#include <string>
#include <vector>

#include "tests/support/run.h"

namespace caffe2_lite {

// Random, and scaled so that sums of `depth` products stay near 1.
Tensor Weights(Shape shape, int64_t depth);

struct TwinCase {
  std::vector<Op> ops;
  TensorMap feeds;
  TensorMap constants = {};
  std::vector<std::string> outputs = {"y"};
  double tolerance = 2e-5;
};

// On every instruction set, the tuned results must be near the plain ones, and have the same bits on three threads as
// on one. Returns the types of the tuned nodes.
std::vector<std::string> ExpectTwinsAgree(const TwinCase& twins);

}  // namespace caffe2_lite
