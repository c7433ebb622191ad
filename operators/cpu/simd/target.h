#pragma once

#include <string_view>

namespace caffe2_lite::simd {

// The instruction set that the vector kernels use on this machine, such as "AVX2".
std::string_view InstructionSet();

}  // namespace caffe2_lite::simd
