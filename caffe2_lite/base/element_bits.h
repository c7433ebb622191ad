#pragma once

#include "caffe2_lite/dtype.h"

namespace caffe2_lite {

// The bits that an element has. In memory, one with fewer than 8 takes a whole byte.
inline int ElementBits(DType dtype) {
  switch (dtype) {
    case DType::kInt2:
    case DType::kUInt2: return 2;
    case DType::kInt4:
    case DType::kUInt4:
    case DType::kFloat4E2M1: return 4;
    case DType::kFloat6E2M3:
    case DType::kFloat6E3M2: return 6;
    default: return 8 * static_cast<int>(DTypeSize(dtype));
  }
}

}  // namespace caffe2_lite
