#pragma once

#include <memory>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// Wraps an Operator so that it sees float16 and bfloat16 inputs as float32. See Schema::WidensHalves.
std::unique_ptr<OperatorBase> WidenHalves(std::unique_ptr<OperatorBase> op, int narrowed_outputs);

}  // namespace caffe2_lite
