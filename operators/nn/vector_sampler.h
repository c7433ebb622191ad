// The tuned twin of Sampler::Read, for float32: it reads every channel of an image at a block of points.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/operator/operator.h"
#include "operators/common/transposer.h"
#include "operators/cpu/simd/resample.h"
#include "operators/nn/sampler.h"
#include "operators/nn/window.h"

namespace caffe2_lite {

// The image is input 0, with its channels first. If its pixels are read often enough, a copy with the channels last is
// made first, in which one tap is whole vectors. Otherwise each channel is gathered on its own. The bits are the same.
class VectorSampler {
 public:
  // Whether the path is tuned, and the image is one that 32-bit positions can address.
  static bool Serves(const PrepareContext& ctx, const Image& image);

  // `taps` is about how many are read from all the samples, in each channel.
  VectorSampler(PrepareContext& ctx, const Image& image, double taps);

  // Once in each run, before any Read.
  void Begin(const RunContext& run) const;
  // Writes y[channel * y_stride + point].
  void Read(const RunContext& run, int64_t sample, const simd::Taps& taps, float* y, int64_t y_stride) const;

 private:
  int64_t channels_;
  int64_t pixels_;
  std::optional<Transposer> to_channels_last_;
  size_t copy_ = 0;
};

// Finds the taps of a block of points from their coordinates, one axis after another.
class PointTaps {
 public:
  static constexpr int64_t kMaxPoints = 256;

  // Empty if the image has too many axes, or one that is too long.
  static std::vector<simd::SampledAxis> AxesOf(ShapeView image, simd::SampledAxis::Interpolation interpolation,
                                               simd::SampledAxis::Padding padding);
  static int64_t TapsPerPoint(std::span<const simd::SampledAxis> axes);

  explicit PointTaps(std::span<const simd::SampledAxis> axes);

  // `coordinate(axis, point)` is as in Sampler::Add. A point's weights are multiplied by its factor, if there are any.
  // The result is valid until the next call.
  template <class Coordinate>
  simd::Taps Find(int64_t points, const float* factors, Coordinate coordinate) {
    simd::Taps taps = Start(points, factors);
    std::array<float, kMaxPoints> coordinates = {};
    for (int64_t axis = 0; axis < std::ssize(axes_); ++axis) {
      for (int64_t i = 0; i < points; ++i) {
        const float at = coordinate(axis, i);
        coordinates[i] = std::fabs(at) < simd::SampledAxis::kFarthest ? at : Sampler::BringNear(at, axes_[axis]);
      }
      simd::SpreadTaps(axes_[axis], coordinates.data(), RoundUp(points, simd::kTapPadding), taps.per_point, taps.stride,
                       positions_.data(), weights_.data());
      taps.per_point *= axes_[axis].taps();
    }
    return taps;
  }

 private:
  static constexpr size_t kCommonTaps = 8 * kMaxPoints;

  // One tap for each point, as in an image without axes.
  simd::Taps Start(int64_t points, const float* factors);

  std::span<const simd::SampledAxis> axes_;
  SmallBuffer<int32_t, kCommonTaps> positions_;
  SmallBuffer<float, kCommonTaps> weights_;
};

}  // namespace caffe2_lite
