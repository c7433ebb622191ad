// The transforms of Winograd's F(4, r) along one axis, for r from 2 to 5. A tile of r + 3 input pixels and a filter of
// r taps each become r + 3 points; their pointwise products, summed over channels, become 4 output pixels. Channels are
// contiguous throughout.
//
// The last point is the one at infinity, where a filter is its last tap. So a shorter filter needs one product fewer.
#pragma once

#include <array>
#include <cstdint>

#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite::simd::line_winograd {

constexpr int kOutputs = 4;
constexpr int kMaxTaps = 5;
constexpr int kMaxPoints = kOutputs + kMaxTaps - 1;

// Point p of item i is at `data[p * stride + i]`.
struct Points {
  int count;
  float* data;
  int64_t stride;
};

// Transforms `count` filters. Tap t of filter i is `taps[t][i]`, or zero if `taps[t]` is null.
void TransformFilters(const std::array<const float*, kMaxTaps>& taps, int64_t count, const Points& points);

// A tile's weighted sums of squares: one for each pixel, and after those one for the whole tile.
constexpr int64_t kEnergyFloats = 16;

// `count` tiles side by side. Pixel p of tile i begins at `pixels[p] + i * channels`.
struct InputTiles {
  std::array<const float*, kMaxPoints> pixels;
  int64_t count;
  int64_t channels;
  // The weight of each channel's square.
  const float* pixel_weights;
  const float* tile_weights;
};
void TransformInputs(const InputTiles& tiles, const Points& points, float* energies);

// Output o of tile i begins at `y + places[i] + o * step`, and is written if bit o of `written[i]` is set.
struct OutputTiles {
  float* y;
  const int64_t* places;
  const uint8_t* written;
  int64_t count;
  int64_t step;
  int64_t channels;
  int64_t items;      // Of each tile in a point. The first are its channels.
  Epilogue epilogue;  // It may only add and clip.
};
void TransformOutputs(const Points& points, const OutputTiles& tiles);

}  // namespace caffe2_lite::simd::line_winograd
