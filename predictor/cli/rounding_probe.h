// Measuring what Precision::kFast does to each layer that really runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "predictor/calls/model.h"

namespace caffe2_lite::cli {

// The 2-norms of expected floats and of the errors in them, over any number of tensors.
class ErrorNorms {
 public:
  // The two have one shape. Equal elements that are not finite count for nothing, and unequal ones for infinity.
  void Add(const Tensor& actual, const Tensor& expected);

  double error() const;
  double norm() const;
  double relative() const { return error_squares_ == 0 ? 0 : error() / norm(); }

 private:
  double error_squares_ = 0;
  double squares_ = 0;
};

// One fused node. Its errors are over all its runs, of which a loop makes many.
struct LayerErrors {
  std::string type;
  std::string name;  // One that Options::keep_exact takes.
  bool is_kept = false;
  ErrorNorms own = {};  // With exact inputs.
  // With the inputs that the fast model gives it. Nothing if that model runs it on other shapes, or not as often.
  std::optional<ErrorNorms> total = ErrorNorms();
};

// The products that run on the host in such a call, in order. It costs three runs and holds every layer's
// exact result.
std::vector<LayerErrors> MeasureLayers(const NetPair& nets, const Options& options, const Call& call);

}  // namespace caffe2_lite::cli
