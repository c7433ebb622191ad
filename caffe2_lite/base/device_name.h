#pragma once

#include <string_view>

namespace caffe2_lite {

// The number of the GPU that "cuda" or "cuda:N" names, or -1 for "cpu". Throws for any other name.
int GpuNumber(std::string_view name);

}  // namespace caffe2_lite
