// Tensors as JSON.
#pragma once

#include <string>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// {"name": "y", "dtype": "float32", "shape": [1, 2], "data": [0.5, "NaN"]}
//
// The data is flat and row-major. JSON has no numbers for "NaN", "Infinity" and "-Infinity", so they are strings. A
// complex number is a pair. Throws for text that is not UTF-8.
std::string EncodeJson(const std::string& name, const Tensor& tensor);

}  // namespace caffe2_lite
