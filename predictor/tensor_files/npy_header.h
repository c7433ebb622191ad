// The header of NumPy's .npy format: a magic string, a version, and a Python dictionary that describes the array.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  std::string descr;  // Byte order, kind and width, such as "<f4".
  bool fortran_order = false;
  Shape shape = {};
};

// Reads the header that `file` begins with, of any version, and removes it from `file`.
NpyHeader ConsumeNpyHeader(std::string_view& file);

// Padded so that the data which follows is aligned.
std::string EncodeNpyHeader(const NpyHeader& header);

}  // namespace caffe2_lite
