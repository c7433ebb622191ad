// Kernels in which each output blends a window of the input.
#pragma once

#include <cstdint>

#include "operators/cuda/kernels/block.h"
#include "operators/cuda/kernels/elements.h"

namespace caffe2_lite::cuda {

// Resizes the middle axis of [outer, length, inner]. Buffers: the input, the taps' int32 positions, their float32
// weights, and the output.
struct Interpolate {
  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t i) {
      const uint32_t line = i / inner;
      const uint32_t first_tap = line % output_length * window;
      const uint32_t first = line / output_length * input_length * inner + i % inner;
      float sum = 0;
      for (uint32_t tap = first_tap; tap < first_tap + window; ++tap) {
        const uint32_t at = first + static_cast<const uint32_t*>(buffers[1])[tap] * inner;
        sum += static_cast<const float*>(buffers[2])[tap] * LoadFloat(input, buffers[0], at);
      }
      StoreFloat(output, buffers[3], i, sum);
    });
  }

  uint32_t count;
  DType input;
  DType output;
  uint32_t input_length;
  uint32_t output_length;
  uint32_t inner;
  uint32_t window;
};

// The pools that cuDNN cannot describe. Buffers: the input and the output.
struct PoolWindows {
  static constexpr int kAxes = 3;

  struct Axis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_begin = 0;
    int64_t pad_end = 0;
  };

  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t i) {
      uint32_t plane = i;
      float cells = 1;
      const Taps x = Next(axes[2], plane, cells);
      const Taps y = Next(axes[1], plane, cells);
      const Taps z = Next(axes[0], plane, cells);
      float total = is_max ? scalar::kLowest<float> : 0;
      for (int64_t d = z.begin; d < z.end; d += axes[0].dilation) {
        for (int64_t h = y.begin; h < y.end; h += axes[1].dilation) {
          const int64_t row = ((plane * axes[0].input + d) * axes[1].input + h) * axes[2].input;
          for (int64_t w = x.begin; w < x.end; w += axes[2].dilation) {
            const auto value = Load<float>(dtype, buffers[0], row + w);
            total = is_max ? scalar::Max()(total, value) : total + value;
          }
        }
      }
      Store(dtype, buffers[1], i, is_max ? total : total / cells);
    });
  }

  // The input positions that a window reads lie in [begin, end), a dilation apart.
  struct Taps {
    int64_t begin;
    int64_t end;
  };

  // Takes this axis's coordinate off `position`, and multiplies `cells` by the taps that an average counts.
  C2L_HOST_DEVICE Taps Next(const Axis& axis, uint32_t& position, float& cells) const {
    const auto outputs = static_cast<uint32_t>(axis.output);
    const int64_t start = position % outputs * axis.stride - axis.pad_begin;
    position /= outputs;
    const auto taps_before = [&](int64_t limit) {
      const int64_t distance = limit > start ? limit - start : 0;
      return scalar::Min()(axis.kernel, axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation);
    };
    const int64_t first = taps_before(0);
    const int64_t last = taps_before(axis.input);
    cells *= static_cast<float>(counts_padding ? taps_before(axis.input + axis.pad_end) : last - first);
    return {start + first * axis.dilation, start + last * axis.dilation};
  }

  uint32_t count;
  DType dtype;
  bool is_max;
  bool counts_padding;
  Axis axes[kAxes] = {};
};

}  // namespace caffe2_lite::cuda
