// Between floats and bytes that have one scale and one zero point.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/activation.h"

namespace caffe2_lite {

// Flipping the top bit makes an int8 a uint8 that is greater by 128, which a difference does not notice.
constexpr uint8_t SignFlip(bool is_signed) { return is_signed ? 0x80 : 0; }

// An int8 or uint8 q that stands for (q - zero_point) * scale.
struct Quantization {
  bool operator==(const Quantization&) const = default;

  float scale;
  int32_t zero_point;
  bool is_signed;
  // Quantising saturates to these.
  int32_t low = is_signed ? -128 : 0;
  int32_t high = is_signed ? 127 : 255;
};

namespace simd {

// As QuantizeLinear does it, to the bit. A NaN becomes `low`.
void Quantize(const float* x, const Quantization& to, int64_t count, uint8_t* y);

void Dequantize(const uint8_t* x, const Quantization& from, int64_t count, float* y);

// The least and the greatest of the values and zero, without any NaN.
Activation::Bounds RangeWithZero(const float* x, int64_t count);

}  // namespace simd
}  // namespace caffe2_lite
