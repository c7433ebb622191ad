// Finding, reading and writing the elements of a tensor. Types are told apart at run time, by branches that all threads
// take together, which keeps the kernels few. No tensor has 2^31 elements or more.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "caffe2_lite/dtype.h"
#include "operators/common/scalar.h"

namespace caffe2_lite::cuda {

// Maps a row-major position to an offset, through a nest of strided loops.
struct Indexer {
  static constexpr int kMaxLoops = 8;

  struct Loop {
    uint32_t length;
    int32_t stride;
  };

  C2L_HOST_DEVICE int32_t operator()(uint32_t position) const {
    int32_t at = offset;
    for (int i = 0; i + 1 < count; ++i) {
      at += static_cast<int32_t>(position % loops[i].length) * loops[i].stride;
      position /= loops[i].length;
    }
    return count > 0 ? at + static_cast<int32_t>(position) * loops[count - 1].stride : at;
  }

  int32_t offset;
  int count;
  Loop loops[kMaxLoops];  // The innermost first.
};

// Load and Store take float32, float16, bool and the integers but uint64.
template <class T>
C2L_HOST_DEVICE T Load(DType dtype, const void* data, int64_t at) {
  switch (dtype) {
    case DType::kFloat32: return static_cast<T>(static_cast<const float*>(data)[at]);
    case DType::kFloat16: return static_cast<T>(__half2float(static_cast<const __half*>(data)[at]));
    case DType::kInt64: return static_cast<T>(static_cast<const int64_t*>(data)[at]);
    case DType::kInt32: return static_cast<T>(static_cast<const int32_t*>(data)[at]);
    case DType::kUInt32: return static_cast<T>(static_cast<const uint32_t*>(data)[at]);
    case DType::kInt16: return static_cast<T>(static_cast<const int16_t*>(data)[at]);
    case DType::kUInt16: return static_cast<T>(static_cast<const uint16_t*>(data)[at]);
    case DType::kInt8: return static_cast<T>(static_cast<const int8_t*>(data)[at]);
    default: return static_cast<T>(static_cast<const uint8_t*>(data)[at]);
  }
}

template <class T>
C2L_HOST_DEVICE void Store(DType dtype, void* data, int64_t at, T value) {
  const auto put = [&](auto converted) { static_cast<decltype(converted)*>(data)[at] = converted; };
  switch (dtype) {
    case DType::kFloat32: return put(static_cast<float>(value));
    case DType::kFloat16: return put(__float2half_rn(static_cast<float>(value)));
    case DType::kInt64: return put(scalar::Convert<int64_t>(value));
    case DType::kInt32: return put(scalar::Convert<int32_t>(value));
    case DType::kUInt32: return put(scalar::Convert<uint32_t>(value));
    case DType::kInt16: return put(scalar::Convert<int16_t>(value));
    case DType::kUInt16: return put(scalar::Convert<uint16_t>(value));
    case DType::kInt8: return put(scalar::Convert<int8_t>(value));
    case DType::kUInt8: return put(scalar::Convert<uint8_t>(value));
    default: return put(value != 0);
  }
}

// The same for float32 and float16 alone.
C2L_HOST_DEVICE inline float LoadFloat(DType dtype, const void* data, int64_t at) {
  return dtype == DType::kFloat32 ? static_cast<const float*>(data)[at]
                                  : __half2float(static_cast<const __half*>(data)[at]);
}

C2L_HOST_DEVICE inline void StoreFloat(DType dtype, void* data, int64_t at, float value) {
  if (dtype == DType::kFloat32) {
    static_cast<float*>(data)[at] = value;
  } else {
    static_cast<__half*>(data)[at] = __float2half_rn(value);
  }
}

// Copies an element of 1, 2, 4 or 8 bytes. A null source stands for zero.
C2L_HOST_DEVICE inline void Move(int width, const void* from, int64_t source, void* to, int64_t target) {
  const auto move = [&](auto zero) {
    using Word = decltype(zero);
    static_cast<Word*>(to)[target] = from != nullptr ? static_cast<const Word*>(from)[source] : zero;
  };
  switch (width) {
    case 4: return move(uint32_t{0});
    case 2: return move(uint16_t{0});
    case 8: return move(uint64_t{0});
    default: return move(uint8_t{0});
  }
}

}  // namespace caffe2_lite::cuda
