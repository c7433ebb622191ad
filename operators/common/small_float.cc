#include "operators/common/small_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace caffe2_lite {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// A sign bit, an exponent and a mantissa. The codes of the finite magnitudes count up from 0 to `largest`.
struct Format {
  int mantissa_bits;
  int bias;
  uint8_t sign;
  uint8_t largest;
  uint8_t overflow;  // What lies beyond `largest`: infinity if there is one, or else NaN.
  uint8_t nan;
  bool has_negative_zero;  // If not, its code is the only NaN.
};

Format FormatOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat8E4M3FN: return {3, 7, 0x80, 0x7E, 0x7F, 0x7F, true};
    case DType::kFloat8E4M3FNUZ: return {3, 8, 0x80, 0x7F, 0x80, 0x80, false};
    case DType::kFloat8E5M2: return {2, 15, 0x80, 0x7B, 0x7C, 0x7E, true};
    case DType::kFloat8E5M2FNUZ: return {2, 16, 0x80, 0x7F, 0x80, 0x80, false};
    // These have neither infinity nor NaN.
    case DType::kFloat6E2M3: return {3, 1, 0x20, 0x1F, 0x1F, 0x20, true};
    case DType::kFloat6E3M2: return {2, 3, 0x20, 0x1F, 0x1F, 0x20, true};
    default: return {1, 1, 0x08, 0x07, 0x07, 0x08, true};
  }
}

// float8_e8m0fnu is a biased exponent and nothing else.
constexpr int kPowerBias = 127;
constexpr uint8_t kPowerNaN = 0xFF;

uint8_t EncodePowerOfTwo(double magnitude, Float8Rounding rounding) {
  const double clamped = std::clamp(magnitude, std::ldexp(1.0, -kPowerBias), std::ldexp(1.0, kPowerBias));
  if (std::isnan(magnitude) || (clamped != magnitude && !rounding.saturate)) return kPowerNaN;
  const int exponent = std::ilogb(clamped);
  const double fraction = std::ldexp(clamped, -exponent);
  using enum Float8Rounding::Direction;
  const bool up = rounding.direction == kUp ? fraction > 1 : rounding.direction == kNearest && fraction >= 1.5;
  return exponent + kPowerBias + (up ? 1 : 0);
}

// The code of the nearest magnitude, were there no limit to the exponent. A mantissa that rounds up carries into it.
int RoundedCode(const Format& format, double magnitude) {
  constexpr double kBeyondEveryFormat = 1 << 20;
  magnitude = std::min(magnitude, kBeyondEveryFormat);
  const int lowest = 1 - format.bias;
  const int exponent = std::max(std::ilogb(magnitude), lowest);
  const double significand = std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent));
  return ((exponent - lowest) << format.mantissa_bits) + static_cast<int>(significand);
}

}  // namespace

float DecodeSmallFloat(DType dtype, uint8_t bits) {
  if (dtype == DType::kFloat8E8M0) return bits == kPowerNaN ? kNaN : std::ldexp(1.0F, bits - kPowerBias);
  const Format format = FormatOf(dtype);
  if (bits == format.sign && !format.has_negative_zero) return kNaN;
  const float sign = (bits & format.sign) != 0 ? -1 : 1;
  const int code = bits & (format.sign - 1);
  if (code > format.largest) {
    const bool infinite = code == format.overflow && code != format.nan;
    return std::copysign(infinite ? std::numeric_limits<float>::infinity() : kNaN, sign);
  }
  const int exponent = std::max(code >> format.mantissa_bits, 1);
  const int significand = code - ((exponent - 1) << format.mantissa_bits);
  return sign * std::ldexp(static_cast<float>(significand), exponent - format.bias - format.mantissa_bits);
}

uint8_t EncodeSmallFloat(DType dtype, double value, Float8Rounding rounding) {
  if (dtype == DType::kFloat8E8M0) return EncodePowerOfTwo(std::fabs(value), rounding);
  const Format format = FormatOf(dtype);
  const uint8_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return sign | format.nan;
  const int code = RoundedCode(format, std::fabs(value));
  if (code > format.largest) return sign | (rounding.saturate ? format.largest : format.overflow);
  return code == 0 && !format.has_negative_zero ? 0 : sign | code;
}

}  // namespace caffe2_lite
