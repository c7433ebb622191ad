#include "operators/fused/winograd_tiles.h"

#include <algorithm>

namespace caffe2_lite {

using simd::winograd::kInputSide;
using simd::winograd::kOutputSide;

WinogradTiles::WinogradTiles(const ConvShape& shape)
    : rows_(shape.window.axes[0]),
      cols_(shape.window.axes[1]),
      batch_(shape.input.batch),
      inputs_(shape.input.channels),
      outputs_(shape.output.channels),
      down_(CeilDiv(rows_.output, kOutputSide)),
      across_(CeilDiv(cols_.output, kOutputSide)),
      zeros_(inputs_) {}

WinogradTiles::Corner WinogradTiles::CornerOf(int64_t tile) const {
  return {tile / across_ / down_, tile / across_ % down_ * kOutputSide, tile % across_ * kOutputSide};
}

void WinogradTiles::TransformInput(const float* x, int64_t tile, float* points, simd::winograd::Strides strides) const {
  const Corner corner = CornerOf(tile);
  std::array<const float*, simd::winograd::kPoints> pixels;
  for (int i = 0; i < kInputSide; ++i) {
    const int64_t row = corner.row - rows_.pad_begin + i;
    const bool has_row = corner.image < batch_ && row >= 0 && row < rows_.input;
    for (int j = 0; j < kInputSide; ++j) {
      const int64_t col = corner.col - cols_.pad_begin + j;
      pixels[i * kInputSide + j] = has_row && col >= 0 && col < cols_.input
                                       ? x + ((corner.image * rows_.input + row) * cols_.input + col) * inputs_
                                       : zeros_.data();
    }
  }
  simd::winograd::TransformInput(pixels, inputs_, points, strides);
}

void WinogradTiles::TransformOutput(const float* points, int64_t point_stride, int64_t tile, int64_t channel,
                                    int64_t count, const simd::Epilogue& epilogue, float* y) const {
  const Corner corner = CornerOf(tile);
  const int64_t at = ((corner.image * rows_.output + corner.row) * cols_.output + corner.col) * outputs_ + channel;
  const auto inside = [](int64_t left) { return static_cast<int>(std::min<int64_t>(kOutputSide, left)); };
  simd::winograd::TransformOutput(points, point_stride, count,
                                  {y + at, cols_.output * outputs_, outputs_, inside(rows_.output - corner.row),
                                   inside(cols_.output - corner.col), epilogue.At(channel, at)});
}

}  // namespace caffe2_lite
