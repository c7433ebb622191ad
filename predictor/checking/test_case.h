// Cases in the layout of ONNX's backend tests. A case is a folder that holds
//
//   model.onnx, model.zip, a folder model/, or the two nets
//   test_data_set_N/input_K.pb and test_data_set_N/output_K.pb
//   data.json, if it has its own "rtol" and "atol"
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "caffe2_lite/options.h"

namespace caffe2_lite {

// `folder` itself if it is a case, and else the cases anywhere below it, sorted.
std::vector<std::filesystem::path> FindCases(const std::filesystem::path& folder);

struct CaseOptions {
  Options engine = {};
  // These override data.json, which overrides the defaults of Tolerance.
  std::optional<double> rtol = {};
  std::optional<double> atol = {};
};

// Loads the model once and runs the data sets on it in numeric order. The inputs or the outputs of a data set are
// matched by name if the model has all their names, and else by position. Throws unless every output agrees.
void RunCase(const std::filesystem::path& folder, const CaseOptions& options = {});

}  // namespace caffe2_lite
