// The floats of 8, 6 and 4 bits.
#pragma once

#include <cstdint>

#include "caffe2_lite/base/types.h"

namespace caffe2_lite {

// Those with a sign and a mantissa, which leaves out float8_e8m0fnu.
constexpr TypeSet kFloat8Types = {DType::kFloat8E4M3FN, DType::kFloat8E4M3FNUZ, DType::kFloat8E5M2,
                                  DType::kFloat8E5M2FNUZ};

// How a number becomes a float of 8 bits.
struct Float8Rounding {
  enum class Direction : uint8_t { kUp, kDown, kNearest };

  // Whether a number out of range becomes the nearest finite one, rather than infinity or NaN.
  bool saturate = true;
  // Only for float8_e8m0fnu, which holds powers of two. The others round to nearest, ties to even.
  Direction direction = Direction::kUp;
};

// In both, `dtype` is a float of 8, 6 or 4 bits.
float DecodeSmallFloat(DType dtype, uint8_t bits);
uint8_t EncodeSmallFloat(DType dtype, double value, Float8Rounding rounding);

}  // namespace caffe2_lite
