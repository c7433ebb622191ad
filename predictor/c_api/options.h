// The options of a load, and those of a call.
#pragma once

#include "caffe2_lite/c_api.h"
#include "caffe2_lite/predictor.h"

namespace caffe2_lite::c_api {

// Null gives the defaults.
Options OptionsOf(const C2lOptions* options);
// The same for a call that starts now. The result points into the handle.
RunOptions OptionsOf(const C2lRunOptions* options);

}  // namespace caffe2_lite::c_api
