// Editing a serialised ModelProto without parsing it. Protobuf would copy every weight, and stops at 2 GB.
#pragma once

#include <string>
#include <string_view>

#include "caffe2_lite/base/function_ref.h"

namespace caffe2_lite {

// Given a view into the message, returns the bytes to put in its place.
using Replace = FunctionRef<std::string(std::string_view)>;

// A copy of `model` with each TensorProto replaced: initializers and attributes, in subgraphs and functions too.
// Throws if the bytes are no protobuf message, or if subgraphs nest too deep.
std::string ReplaceTensors(std::string_view model, Replace replace);

// A copy of a serialised TensorProto with its raw_data replaced.
std::string ReplaceRawData(std::string_view tensor, Replace replace);

}  // namespace caffe2_lite
