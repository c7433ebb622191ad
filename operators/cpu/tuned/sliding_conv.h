#pragma once

#include <cstdint>
#include <vector>

#include "operators/cpu/simd/sliding_conv.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/cpu/tuned/span_walker.h"
#include "operators/nn/conv.h"

namespace caffe2_lite {

// A convolution in small groups with constant weights, any part of which can be computed on its own.
class SlidingConv {
 public:
  using Range = WindowAxis::Range;

  // Whether groups with these numbers of channels are small enough, and alike.
  static bool Suits(int64_t group_inputs, int64_t group_outputs);

  // The output must not be empty.
  SlidingConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

  // The whole of it, from the operator's X.
  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const;

  // Pixels that lie `step` floats apart, from the first channel that is wanted.
  struct Source {
    const float* data;
    int64_t step;
    int64_t first = 0;  // The position in its image of the pixel at `data`.
  };
  // Some lines of one image's output. `channels` begins at a multiple of kChannelBlock. `y` and `epilogue` are those of
  // the first pixel and channel that are wanted.
  void Compute(Range lines, Range channels, const Source& x, const simd::Epilogue& epilogue, float* y) const;

 private:
  ConvShape shape_;
  Tensor weights_;
  WindowLines lines_;
  std::vector<simd::SlidingConv::Block> blocks_;
  int64_t band_lines_;
};

}  // namespace caffe2_lite
