#include "operators/tensor/resize_axis.h"

#include <cmath>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

// A float32 scale such as 0.7 is a little off what its author meant, and 10 * 0.7F is below 7. Rounding what is derived
// from it to float32 restores the intent, as long as float32 can still tell neighbouring positions apart.
double AsMeant(double x) { return std::fabs(x) < 0x1p22 ? static_cast<float>(x) : x; }

int64_t Floor(double length) {
  C2L_CHECK(length < 0x1p63, "the output size ", length, " overflows");
  return static_cast<int64_t>(length);
}

}  // namespace

CoordinateMode ReadCoordinateMode(const Args& args) {
  return static_cast<CoordinateMode>(args.Choice(
      "coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                         "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}));
}

ResizeAxis ResizeAxis::ToLength(int64_t input_length, int64_t output_length) {
  C2L_CHECK(output_length == 0 || (output_length > 0 && input_length > 0), "cannot resize an axis of size ",
            input_length, " to size ", output_length);
  return {input_length, output_length, static_cast<double>(output_length)};
}

ResizeAxis ResizeAxis::ByScale(int64_t input_length, float scale) {
  C2L_CHECK(scale > 0 && std::isfinite(scale), "a scale is ", scale, " but must be positive and finite");
  const double extent = static_cast<double>(input_length) * scale;
  return {input_length, Floor(AsMeant(extent)), extent, /*has_float32_scale=*/true};
}

ResizeAxis ResizeAxis::ScaledLike(int64_t input_length, const ResizeAxis& other) {
  C2L_CHECK(other.input_length > 0, "an empty input has no aspect ratio to keep");
  const double extent = static_cast<double>(input_length) * other.extent / static_cast<double>(other.input_length);
  return {input_length, Floor(extent + 0.5), extent};
}

std::optional<double> ResizeAxis::Source(CoordinateMode mode, int64_t position) const {
  const auto x = static_cast<double>(position);
  const auto length = static_cast<double>(input_length);
  // Multiplying before dividing keeps whole results exact, which matters to the nearest neighbour.
  const auto unscaled = [&](double y) {
    return has_float32_scale ? AsMeant(y * length / extent) : y * length / extent;
  };
  const auto between_corners = [&] { return x * (length - 1) / static_cast<double>(output_length - 1); };

  using enum CoordinateMode;
  switch (mode) {
    case kHalfPixel: return unscaled(x + 0.5) - 0.5;
    case kHalfPixelSymmetric: return unscaled(x + 0.5 + (extent - static_cast<double>(output_length)) / 2) - 0.5;
    case kPytorchHalfPixel: return output_length > 1 ? unscaled(x + 0.5) - 0.5 : 0;
    case kAlignCorners: return output_length > 1 ? between_corners() : 0;
    case kAsymmetric: return unscaled(x);
    case kHalfPixelForNearest: return unscaled(x + 0.5);
    case kCropAndResize: break;
  }
  const double uncropped = output_length > 1 ? between_corners() : (length - 1) / 2;
  const double source = crop_start * (length - 1) + (crop_end - crop_start) * uncropped;
  return source >= 0 && AsMeant(source) <= length - 1 ? std::optional(source) : std::nullopt;
}

}  // namespace caffe2_lite
