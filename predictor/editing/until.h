// Running a net only as far as one of its operators.
#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/net/net.h"
#include "caffe2_lite/predictor.h"

namespace caffe2_lite {

using Until = decltype(RunOptions::until);

// The net up to and including that operator, with its results for outputs. One ONNX node may have become several
// operators, and its name stands for them all. An operator also goes by the names of its results.
Net NetUntil(const Net& net, const Until& until);

}  // namespace caffe2_lite
