// The element types of the Open Inference Protocol.
#pragma once

#include <optional>
#include <string_view>

#include "caffe2_lite/dtype.h"

namespace caffe2_lite::server {

// Such as "FP32" or "BYTES". Nothing for a type that the protocol lacks.
std::optional<std::string_view> DatatypeName(DType dtype);

// Throws if there is none of this name.
DType DatatypeNamed(std::string_view name);

}  // namespace caffe2_lite::server
