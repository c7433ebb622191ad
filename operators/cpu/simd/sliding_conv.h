// Convolution in groups of a few channels, depthwise above all, where channels are last. It takes a vector of channels
// and several neighbouring outputs at a time, so that each input that is loaded serves every tap that reads it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "operators/cpu/simd/gemm.h"
#include "operators/cpu/simd/pool.h"

namespace caffe2_lite::simd {

struct SlidingConv {
  // A group's size must divide this.
  static constexpr int64_t kChannelBlock = 16;
  static constexpr int64_t kBlockPixels = 8;
  // With a longer stride a block must have one pixel.
  static constexpr int64_t kMaxStride = 2;

  // Outputs of one line that lie `dilation` apart. So do the inputs that their taps read, which are numbered from the
  // first one's first tap.
  struct Block {
    int64_t output;
    int64_t count;
    int64_t input;  // The position of input 0 in its line.
    int64_t begin;  // Inputs [begin, end) are not padding.
    int64_t end;
  };

  // For each line of outputs, the rows of its windows that are not padding. Their offsets are in pixels.
  std::span<const std::vector<WindowRow>> lines;
  std::span<const Block> blocks;
  int64_t line_outputs;
  // Along the last axis.
  int64_t row_taps;
  int64_t stride;
  int64_t dilation;

  int64_t group;  // A group's inputs, and its outputs.
  int64_t channels;
  // [block of channels, tap, input of the group, channel of the block], and the floats in one block's.
  const float* weights;
  int64_t block_weights;

  const float* x;
  int64_t x_first;  // The offset of the pixel that is at `x`.
  int64_t x_step;   // From one pixel to the next.
  float* y;
  int64_t y_step;
  Epilogue epilogue;
};

void Convolve(const SlidingConv& conv);

}  // namespace caffe2_lite::simd
