#pragma once

#include <string_view>

namespace caffe2_lite::simd {

// The instruction set that the vector kernels use on this machine, such as "AVX2".
std::string_view InstructionSet();

// Makes the kernels do without VNNI or SDOT, so that a machine that has one tests the others too.
extern bool dot_is_off_for_tests;

}  // namespace caffe2_lite::simd
