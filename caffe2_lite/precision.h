#pragma once

#include <cstdint>

namespace caffe2_lite {

// How float32 layers multiply. docs/precision.md has the details.
enum class Precision : uint8_t {
  kExact,  // In float32.
  kFast,   // Large products may round their operands, to about float16's accuracy.
};

}  // namespace caffe2_lite
