#pragma once

#include "caffe2_lite/predictor.h"
#include "predictor/cli/command.h"

namespace caffe2_lite::cli {

// Reads the tensors that operands of the forms NAME=FILE and FILE supply. Their types are never converted.
TensorMap ReadFeeds(const Predictor& predictor, Operands operands);

}  // namespace caffe2_lite::cli
