#pragma once

#include <string_view>

#include "caffe2_lite/value_info.h"

namespace caffe2_lite::fuzz {

// Takes two bytes off the end of `input`, which say what a model wants of the rest: one the element type, and the other
// the kind and the shape.
ValueInfo TakeDeclaration(std::string_view& input);

// Reads a tensor file, and writes what it holds in every format. The model has the inputs "a" and "b", both `declared`.
void ReadTensors(std::string_view file, const ValueInfo& declared = {});

}  // namespace caffe2_lite::fuzz
