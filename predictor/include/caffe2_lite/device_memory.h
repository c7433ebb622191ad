#pragma once

#include <string_view>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// Writes the tensor's elements to the caller's memory on "cuda" or "cuda:N", which must have room for them. It first
// waits for that GPU's default stream, and returns when they are there.
void CopyToDeviceMemory(const Tensor& tensor, std::string_view device, void* destination);

}  // namespace caffe2_lite
