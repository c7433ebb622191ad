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
      down_(CornersAlong(rows_)),
      across_(CornersAlong(cols_)),
      zeros_(inputs_) {}

std::vector<int64_t> WinogradTiles::CornersAlong(const WindowAxis& axis) {
  std::vector<int64_t> corners;
  for (int64_t first = 0; first < axis.output; first += kOutputSide * axis.dilation) {
    for (int64_t at = first; at < std::min(axis.output, first + axis.dilation); ++at) corners.push_back(at);
  }
  return corners;
}

WinogradTiles::Corner WinogradTiles::CornerOf(int64_t tile) const {
  const int64_t line = tile / std::ssize(across_);
  return {line / std::ssize(down_), down_[line % std::ssize(down_)], across_[tile % std::ssize(across_)]};
}

void WinogradTiles::TransformInput(const float* x, int64_t tile, float* points, simd::winograd::Strides strides) const {
  const Corner corner = CornerOf(tile);
  std::array<const float*, simd::winograd::kPoints> pixels;
#pragma GCC unroll 6
  for (int i = 0; i < kInputSide; ++i) {
    const int64_t row = rows_.Position(corner.row, i);
    const bool has_row = corner.image < batch_ && row >= 0 && row < rows_.input;
#pragma GCC unroll 6
    for (int j = 0; j < kInputSide; ++j) {
      const int64_t col = cols_.Position(corner.col, j);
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
  const auto inside = [](const WindowAxis& axis, int64_t first) {
    const int64_t left = axis.output - first;
    return left > (kOutputSide - 1) * axis.dilation ? kOutputSide : static_cast<int>(CeilDiv(left, axis.dilation));
  };
  simd::winograd::TransformOutput(points, point_stride, count,
                                  {y + at, rows_.dilation * cols_.output * outputs_, cols_.dilation * outputs_,
                                   inside(rows_, corner.row), inside(cols_, corner.col), epilogue.At(channel, at)});
}

}  // namespace caffe2_lite
