#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "operators/nn/window.h"

namespace caffe2_lite {

// Replaces each offset by `count` offsets that lie `step` apart.
void Spread(std::vector<int64_t>& offsets, int64_t count, int64_t step);

// The layout of channels-last images with their padding written out, in which all windows are alike. Channels-first
// planes are images of one channel.
class PaddedImages {
 public:
  // With no axes, an image is one pixel. Throws if a padded copy would be too large.
  PaddedImages(int64_t batch, std::span<const WindowAxis> axes, int64_t channels);

  const std::vector<WindowAxis>& axes() const { return axes_; }
  int64_t pixels() const { return pixels_; }
  bool has_padding() const { return has_padding_; }
  // The pixels from one image to the next, and then from one position of each axis to the next.
  const Shape& strides() const { return strides_; }

  // Consecutive pixels that are all padding, or are consecutive in the input too.
  struct Stretch {
    static constexpr int64_t kPadding = -1;

    int64_t first;
    int64_t count;
    int64_t source;
  };
  // In order. They cover all pixels.
  const std::vector<Stretch>& stretches() const { return stretches_; }

  // These two count a pixel as `unit` elements. The first gives where each window begins.
  std::vector<int64_t> Starts(int64_t unit) const;
  // Where each tap lies in its window or, if they are `joined`, each row of taps that have nothing between them.
  std::vector<int64_t> Runs(int64_t unit, bool joined) const;

  void Pad(const float* x, float* padded, int threads) const;

 private:
  void AddStretches(size_t axis, int64_t source);
  void Append(int64_t count, int64_t source);

  int64_t batch_;
  std::vector<WindowAxis> axes_;
  int64_t channels_;
  int64_t pixels_ = 0;
  bool has_padding_;
  Shape strides_;
  std::vector<Stretch> stretches_;
};

}  // namespace caffe2_lite
