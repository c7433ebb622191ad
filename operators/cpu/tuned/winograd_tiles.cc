#include "operators/cpu/tuned/winograd_tiles.h"

#include <algorithm>

namespace caffe2_lite {

namespace {

using simd::winograd::kInputSide;
using simd::winograd::kOutputSide;

int Inside(const WindowAxis& axis, int64_t first) {
  const int64_t left = axis.output - first;
  return left > (kOutputSide - 1) * axis.dilation ? kOutputSide : static_cast<int>(CeilDiv(left, axis.dilation));
}

}  // namespace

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

int64_t WinogradTiles::PlaceOf(const Corner& corner) const {
  return ((corner.image * rows_.output + corner.row) * cols_.output + corner.col) * outputs_;
}

int64_t WinogradTiles::PlaceOf(int64_t tile, int row, int col) const {
  const Corner corner = CornerOf(tile);
  return PlaceOf({corner.image, corner.row + row * rows_.dilation, corner.col + col * cols_.dilation});
}

WinogradTiles::Tile WinogradTiles::At(const float* x, int64_t number) const {
  const Corner corner = CornerOf(number);
  Tile tile = {number, {}, Inside(rows_, corner.row), Inside(cols_, corner.col)};
#pragma GCC unroll 6
  for (int i = 0; i < kInputSide; ++i) {
    const int64_t row = rows_.Position(corner.row, i);
    const bool has_row = corner.image < batch_ && row >= 0 && row < rows_.input;
#pragma GCC unroll 6
    for (int j = 0; j < kInputSide; ++j) {
      const int64_t col = cols_.Position(corner.col, j);
      tile.pixels[i * kInputSide + j] = has_row && col >= 0 && col < cols_.input
                                            ? x + ((corner.image * rows_.input + row) * cols_.input + col) * inputs_
                                            : zeros_.data();
    }
  }
  return tile;
}

void WinogradTiles::TransformOutput(const float* points, int64_t point_stride, int64_t tile, int64_t channel,
                                    int64_t count, simd::winograd::OutputSet skipped, const simd::Epilogue& epilogue,
                                    float* y) const {
  const Corner corner = CornerOf(tile);
  const int64_t at = PlaceOf(corner) + channel;
  simd::winograd::TransformOutput(
      points, point_stride, count,
      {y + at, rows_.dilation * cols_.output * outputs_, cols_.dilation * outputs_, Inside(rows_, corner.row),
       Inside(cols_, corner.col), skipped, epilogue.At(channel, at)});
}

}  // namespace caffe2_lite
