// Where each operator of a model would run.
#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/predictor.h"
#include "predictor/cli/dimensions.h"

namespace caffe2_lite::cli {

struct PlacementText {
  std::vector<std::string> labels;  // For each node of the main Program.
  std::string summary;
};

PlacementText DescribePlacement(const Predictor& predictor, const DimensionSizes& sizes);

}  // namespace caffe2_lite::cli
