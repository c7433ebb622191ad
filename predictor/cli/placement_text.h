// Where each operator of a model would run.
#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/predictor.h"

namespace caffe2_lite::cli {

struct PlacementText {
  std::vector<std::string> labels;  // For each node of the main Program.
  std::string summary;
};

// For the declared input shapes, in which a free dimension is 1.
PlacementText DescribePlacement(const Predictor& predictor);

}  // namespace caffe2_lite::cli
