#include "operators/nn/vector_sampler.h"

#include <algorithm>
#include <array>
#include <limits>

#include "caffe2_lite/base/machine.h"
#include "operators/common/work_meter.h"
#include "operators/cpu/simd/transpose.h"

namespace caffe2_lite {
namespace {

// A tile of results with the channels last stays in the first-level cache until it is transposed.
constexpr int64_t kTileChannels = 64;
constexpr int64_t kTilePoints = 64;

}  // namespace

bool VectorSampler::Serves(const PrepareContext& ctx, const Image& image) {
  const int64_t pixels = NumElements(image.spatial);
  return ctx.tuned() && ctx.Input(0).dtype == DType::kFloat32 && pixels > 0 &&
         pixels < std::numeric_limits<int32_t>::max() / 2;
}

VectorSampler::VectorSampler(PrepareContext& ctx, const Image& image, double taps)
    : channels_(image.channels), pixels_(NumElements(image.spatial)) {
  // Transposing a pixel costs about as much as gathering it.
  constexpr int64_t kFewestChannels = 8;
  constexpr double kFewestTapsPerPixel = 1.5;
  if (channels_ < kFewestChannels || taps < kFewestTapsPerPixel * static_cast<double>(image.batch * pixels_)) return;
  to_channels_last_.emplace(DType::kFloat32, Shape{image.batch, channels_, pixels_}, Shape{0, 2, 1}, /*tuned=*/true);
  copy_ = ctx.ReserveScratch<float>(ctx.Input(0).size());
}

void VectorSampler::Begin(const RunContext& run) const {
  if (to_channels_last_) (*to_channels_last_)(run.In(0), run.Scratch<float>(copy_), run.threads);
}

void VectorSampler::Read(const RunContext& run, int64_t sample, const simd::Taps& taps, float* y,
                         int64_t y_stride) const {
  static constexpr std::array<float, kTileChannels> kZeros = {};
  const float* const x =
      (to_channels_last_ ? run.Scratch<float>(copy_) : run.In<float>(0)) + sample * channels_ * pixels_;
  WorkMeter meter;
  for (int64_t channel = 0; channel < channels_; channel += kTileChannels) {
    const int64_t channels = std::min(kTileChannels, channels_ - channel);
    float* const planes = y + channel * y_stride;
    meter.Add(taps.points * taps.per_point * channels);
    if (!to_channels_last_) {
      simd::BlendColumns(taps, x + channel * pixels_, channels, pixels_, planes, y_stride);
      continue;
    }
    for (int64_t point = 0; point < taps.points; point += kTilePoints) {
      const int64_t points = std::min(kTilePoints, taps.points - point);
      alignas(kAlignment) std::array<float, kTilePoints * kTileChannels> tile;
      simd::BlendRows(taps.Some(point, points), simd::Rows<float>{x + channel, channels, channels_, 0, kZeros.data()},
                      tile.data());
      simd::Transpose({points, channels, channels, y_stride}, tile.data(), planes + point);
    }
  }
}

std::vector<simd::SampledAxis> PointTaps::AxesOf(ShapeView image, simd::SampledAxis::Interpolation interpolation,
                                                 simd::SampledAxis::Padding padding) {
  constexpr size_t kMaxRank = 3;
  std::vector<simd::SampledAxis> axes;
  for (const int64_t size : image) {
    if (size > simd::SampledAxis::kLargestSize || axes.size() == kMaxRank) return {};
    axes.push_back({size, interpolation, padding});
  }
  return axes;
}

int64_t PointTaps::TapsPerPoint(std::span<const simd::SampledAxis> axes) {
  int64_t taps = 1;
  for (const simd::SampledAxis& axis : axes) taps *= axis.taps();
  return taps;
}

PointTaps::PointTaps(std::span<const simd::SampledAxis> axes)
    : axes_(axes), positions_(TapsPerPoint(axes) * kMaxPoints), weights_(TapsPerPoint(axes) * kMaxPoints) {}

simd::Taps PointTaps::Start(int64_t points, const float* factors) {
  std::fill_n(positions_.data(), kMaxPoints, 0);
  std::fill_n(weights_.data(), kMaxPoints, 1);
  if (factors != nullptr) std::copy_n(factors, points, weights_.data());
  const bool copies = factors == nullptr && TapsPerPoint(axes_) == 1;
  return {positions_.data(), weights_.data(), points, 1, kMaxPoints, copies ? simd::Blend::kCopy : simd::Blend::kSum};
}

}  // namespace caffe2_lite
