// The inputs and the results of a call, whether of a predictor or of a stream.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "caffe2_lite/c_api.h"
#include "caffe2_lite/predictor.h"

struct C2lResults : caffe2_lite::Results {};

namespace caffe2_lite::c_api {

// Checks them. The names stay the caller's.
std::vector<NamedBlob> InputsOf(const C2lInput* inputs, size_t count);

C2lResults* NewResults(std::vector<std::string> names, std::vector<Blob> blobs);

}  // namespace caffe2_lite::c_api
