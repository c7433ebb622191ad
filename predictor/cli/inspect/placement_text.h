// Where each operator of a model would run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "predictor/calls/blob_types.h"
#include "predictor/calls/model.h"

namespace caffe2_lite::cli {

struct PlacementText {
  std::vector<std::string> labels;  // For each node of the main Program.
  std::string summary;
};

// What the main Program is fed. Nothing unless each input declares its type and rank.
std::optional<std::vector<TensorInfo>> FeedInfos(const Model& model, const DimensionSizes& sizes);

PlacementText DescribePlacement(const Model& model, const DimensionSizes& sizes);

}  // namespace caffe2_lite::cli
