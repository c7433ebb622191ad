// The arguments and the shape rule of Resize, which the host and the devices share.
#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/operator/operator.h"
#include "operators/tensor/interpolate.h"
#include "operators/tensor/resize_axis.h"

namespace caffe2_lite {

class SizeContext;

class ResizeArgs {
 public:
  enum Input : uint8_t { kRoi = 1, kScales, kSizes };

  explicit ResizeArgs(const Args& args);

  bool interpolates() const { return mode_ != Mode::kNearest; }
  bool crops() const { return coordinates_ == CoordinateMode::kCropAndResize; }
  CoordinateMode coordinates() const { return coordinates_; }
  const ResizeFilter& filter() const { return filter_; }

  // Empty for all.
  const Shape& axes() const { return axes_; }

  void Sizes(SizeContext& ctx) const;
  // One entry for each axis of X.
  std::vector<ResizeAxis> ReadGeometry(const PrepareContext& ctx) const;

  // The axes to interpolate along, in the best order.
  static std::vector<int> OrderOfPasses(const std::vector<ResizeAxis>& geometry);

  // Where an output position is copied from: its nearest neighbour or, after interpolation, itself. Remap::kOutside if
  // it is to be extrapolated.
  int64_t Source(const ResizeAxis& axis, int64_t position) const;

  // The scalar that is extrapolated.
  Tensor Fill(DType dtype) const;

 private:
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  enum class Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil };
  enum class Aspect : uint8_t { kStretch, kNotLarger, kNotSmaller };

  std::vector<ResizeAxis> ReadSizes(const PrepareContext& ctx, const std::vector<int>& axes) const;
  double Nearest(double x) const;

  Mode mode_;
  Rounding rounding_;
  Aspect aspect_;
  CoordinateMode coordinates_;
  ResizeFilter filter_;
  float extrapolation_;
  std::vector<int64_t> axes_;
};

}  // namespace caffe2_lite
