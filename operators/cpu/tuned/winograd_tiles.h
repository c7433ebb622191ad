#pragma once

#include <cstdint>
#include <vector>

#include "operators/cpu/simd/winograd.h"
#include "operators/nn/conv.h"

namespace caffe2_lite {

// Cuts the images of a 3x3 convolution into Winograd's tiles. The pixels of a tile lie as far apart as the taps do.
class WinogradTiles {
 public:
  explicit WinogradTiles(const ConvShape& shape);

  int64_t per_image() const { return std::ssize(down_) * std::ssize(across_); }
  int64_t size() const { return batch_ * per_image(); }

  struct Tile {
    int64_t number;
    simd::winograd::Pixels pixels;
    // Of its outputs that lie inside the image.
    int rows;
    int cols;
  };
  // A tile beyond the last is all padding.
  Tile At(const float* x, int64_t number) const;
  // Where one of a tile's outputs begins in the result.
  int64_t PlaceOf(int64_t tile, int row, int col) const;

  // `count` output channels, from `channel` on, whose points are at `points`. The outputs in `skipped` stay as they
  // are.
  void TransformOutput(const float* points, int64_t point_stride, int64_t tile, int64_t channel, int64_t count,
                       simd::winograd::OutputSet skipped, const simd::Epilogue& epilogue, float* y) const;

 private:
  // The first outputs of the tiles along an axis.
  static std::vector<int64_t> CornersAlong(const WindowAxis& axis);

  // A tile's first output pixel.
  struct Corner {
    int64_t image;
    int64_t row;
    int64_t col;
  };
  Corner CornerOf(int64_t tile) const;
  int64_t PlaceOf(const Corner& corner) const;

  WindowAxis rows_;
  WindowAxis cols_;
  int64_t batch_;
  int64_t inputs_;
  int64_t outputs_;
  std::vector<int64_t> down_;
  std::vector<int64_t> across_;
  std::vector<float> zeros_;
};

}  // namespace caffe2_lite
