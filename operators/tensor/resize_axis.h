// Where Resize samples its input.
#pragma once

#include <cstdint>
#include <optional>

#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

enum class CoordinateMode : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kCropAndResize,
  kHalfPixelForNearest,  // Dropped by ONNX in opset 13, but nothing else can express it.
};

// Reads the argument coordinate_transformation_mode.
CoordinateMode ReadCoordinateMode(const Args& args);

// The geometry of one axis.
struct ResizeAxis {
  // Each of these throws if no such axis can be.
  static ResizeAxis ToLength(int64_t input_length, int64_t output_length);
  static ResizeAxis ByScale(int64_t input_length, float scale);
  // Scales by the same factor as `other`, and rounds the length to the nearest.
  static ResizeAxis ScaledLike(int64_t input_length, const ResizeAxis& other);

  double scale() const { return extent / static_cast<double>(input_length); }
  bool IsIdentity() const {
    return output_length == input_length && extent == static_cast<double>(input_length) && crop_start == 0 &&
           crop_end == 1;
  }

  bool operator==(const ResizeAxis&) const = default;

  // The input coordinate of an output position. Empty if it is to be extrapolated.
  std::optional<double> Source(CoordinateMode mode, int64_t position) const;

  int64_t input_length;
  int64_t output_length;
  double extent;  // The output length before it was rounded.
  bool has_float32_scale = false;
  // The region of interest, in fractions of the input. Only for kCropAndResize.
  double crop_start = 0;
  double crop_end = 1;
};

}  // namespace caffe2_lite
