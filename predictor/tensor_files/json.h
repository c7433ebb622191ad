// Tensors as JSON.
#pragma once

#include <string>

#include "caffe2_lite/blob.h"

namespace caffe2_lite {

// {"name": "y", "dtype": "float32", "shape": [1, 2], "data": [0.5, "NaN"]}
//
// The data is flat and row-major. JSON has no numbers for "NaN", "Infinity" and "-Infinity", so they are strings. A
// complex number is a pair. Throws for text that is not UTF-8.
//
// In place of the last three members, a sequence has "elements", a map has "keys" and "values", and an empty optional
// has nothing. What is inside these has the same form without a name.
std::string EncodeJson(const std::string& name, const Blob& blob);

}  // namespace caffe2_lite
