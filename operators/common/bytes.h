// Pointer arithmetic for code that knows only the width of its elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "caffe2_lite/dtype.h"

namespace caffe2_lite {

// DTypeSize, signed so that it mixes with negative strides.
inline int64_t WidthOf(DType dtype) { return static_cast<int64_t>(DTypeSize(dtype)); }

inline const void* AddBytes(const void* data, int64_t bytes) { return static_cast<const std::byte*>(data) + bytes; }
inline void* AddBytes(void* data, int64_t bytes) { return static_cast<std::byte*>(data) + bytes; }

}  // namespace caffe2_lite
