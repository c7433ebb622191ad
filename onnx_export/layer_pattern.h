#pragma once

#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/execution/fact_analysis.h"

namespace caffe2_lite::onnx_export {

// A step net that is one direction of ONNX's RNN, LSTM or GRU, in the form that the importer gives it.
struct LayerPattern {
  // No name may be written twice in the step net, or hide an outer one.
  static std::optional<LayerPattern> Match(const Net& step, const FactAnalysis& facts);

  std::string type;
  int64_t gates = 1;
  Args attributes;
  // The parts of R and of its bias, to be joined. A bias may be left out.
  std::vector<std::string> weights;
  std::vector<std::string> biases;
  std::string peepholes;
};

}  // namespace caffe2_lite::onnx_export
