// The tuned twin of Sampler::Read, for float32: it reads every channel of an image at a block of points.
#pragma once

#include <cstdint>
#include <optional>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/transposer.h"
#include "operators/cpu/simd/resample.h"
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

}  // namespace caffe2_lite
