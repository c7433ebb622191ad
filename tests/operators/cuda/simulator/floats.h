// Device arrays of float32 or float16, as floats on the host.
#pragma once

#include <cstdint>
#include <vector>

#include "operators/cuda/kernels/elements.h"
#include "tests/operators/cuda/simulator/machine.h"

namespace caffe2_lite::simulator {

struct FloatArray {
  std::vector<float> Read() const {
    const void* const data = Memory();
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = cuda::LoadFloat(dtype(), data, i);
    return values;
  }

  void Write(const std::vector<float>& values) const {
    void* const data = Memory();
    for (int64_t i = 0; i < count; ++i) cuda::StoreFloat(dtype(), data, i, values[i]);
  }

  DType dtype() const { return is_half ? DType::kFloat16 : DType::kFloat32; }
  int64_t width() const { return is_half ? 2 : 4; }
  void* Memory() const {
    return Backing(gpu, static_cast<const std::byte*>(address) + first * width(), count * width());
  }

  int gpu;
  bool is_half;
  const void* address;
  int64_t count;
  int64_t first = 0;
};

}  // namespace caffe2_lite::simulator
