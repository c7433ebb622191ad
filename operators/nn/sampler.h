// Reading an image between its pixels.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "operators/cpu/simd/resample.h"

namespace caffe2_lite {

// Turns points into weighted pixels once, so that every channel can then be read at those points.
class Sampler {
 public:
  using Interpolation = simd::SampledAxis::Interpolation;
  using Padding = simd::SampledAxis::Padding;

  struct Tap {
    int64_t offset;  // Row-major in the image.
    double weight;
  };

  Sampler(ShapeView image, Interpolation interpolation, Padding padding);

  // `point` has a coordinate for each axis, in which the centres of the pixels are 0, 1, 2 and so on.
  void Add(std::span<const double> point);
  void Clear();

  // A coordinate that simd::SpreadTaps can take, and that reads as the given one does, which may be anything.
  static float BringNear(double coordinate, const simd::SampledAxis& axis);

  // The pixels that the point with this number reads. Zeros from outside the image are left out.
  std::span<const Tap> TapsOf(int64_t point) const {
    return {taps_.data() + starts_[point], taps_.data() + starts_[point + 1]};
  }

  template <class T>
  double Read(const T* image, int64_t point) const {
    const std::span<const Tap> taps = TapsOf(point);
    const auto term = [&](size_t i) { return taps[i].weight * image[taps[i].offset]; };
    if (taps.size() == 4) return (term(0) + term(1)) + (term(2) + term(3));
    double sum = 0;
    for (size_t i = 0; i < taps.size(); ++i) sum += term(i);
    return sum;
  }

 private:
  // The common case. Returns false unless the point lies between four pixels of a plane.
  bool AddBilinear(std::span<const double> point);
  void AddAxisByAxis(std::span<const double> point);
  // Fills `along_axis_`.
  void Interpolate(double coordinate, int64_t size);
  // The pixel that stands at a position along an axis, or -1.
  int64_t PixelAt(int64_t position, int64_t size) const;

  Shape image_;
  Interpolation interpolation_;
  Padding padding_;
  std::vector<Tap> taps_;
  std::vector<size_t> starts_ = {0};
  std::vector<Tap> along_axis_;
};

}  // namespace caffe2_lite
