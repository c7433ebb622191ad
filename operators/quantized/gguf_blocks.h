// The block formats of GGUF files, which DequantizePacked reads.
#pragma once

#include <cstdint>
#include <string_view>

namespace caffe2_lite {

struct BlockFormat {
  static constexpr int kMaxElements = 256;

  // By ONNX's name for it, such as "gguf:q4_0". Throws if it is not supported.
  static const BlockFormat& Named(std::string_view name);

  std::string_view name;
  int elements;
  int bytes;
  void (*decode)(const uint8_t* block, float* y);
};

}  // namespace caffe2_lite
