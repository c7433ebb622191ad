// NumPy's .npy format.
#pragma once

#include <string>

#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// Reads any version, byte order and memory order. The tensor shares `file` where it can. Unicode strings become UTF-8.
Tensor DecodeNpy(const SharedBytes& file);

// Throws for a type that NumPy lacks. Strings are written as Unicode if all of them are UTF-8, and else as bytes.
std::string EncodeNpy(const Tensor& tensor);

}  // namespace caffe2_lite
