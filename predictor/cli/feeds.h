#pragma once

#include "caffe2_lite/predictor.h"
#include "predictor/cli/command.h"

namespace caffe2_lite::cli {

// Reads the blobs that operands of the forms NAME=FILE and FILE supply. Their types are never converted.
BlobMap ReadFeeds(const Predictor& predictor, Operands operands);

}  // namespace caffe2_lite::cli
