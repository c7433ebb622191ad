// Showing what Precision::kFast costs on given inputs.
#pragma once

#include "predictor/calls/model.h"
#include "predictor/cli/comparison.h"

namespace caffe2_lite::cli {

// Prints the errors of the layers and of the call's results, and the layers that are best kept exact. Returns whether
// the results agree with the exact ones: floats do if the 2-norm of their error is at most atol + rtol * their own.
bool ReportPrecision(const Model& model, const Call& call, const Tolerances& tolerances);

}  // namespace caffe2_lite::cli
