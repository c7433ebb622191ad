// The elements of a request's tensor, from JSON or from binary data.
#pragma once

#include <string_view>

#include "caffe2_lite/tensor.h"
#include "predictor/server/protocol/json_values.h"

namespace caffe2_lite::server {

// `data` is flat and row-major, or else nested in a way that follows the shape. NaN and the infinities may stand with
// or without quotes. Each number is rounded once, from its digits.
void ReadJsonElements(json::value& data, Tensor& tensor);

// The elements are little-endian, and a string follows its length in four bytes.
void ReadBinaryElements(std::string_view bytes, Tensor& tensor);

}  // namespace caffe2_lite::server
