#include "operators/cpu/tuned/sliding_conv.h"

#include <algorithm>

#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {
namespace {

using Block = simd::SlidingConv::Block;

constexpr int64_t kChannelBlock = simd::SlidingConv::kChannelBlock;
// A task is a band of lines, whose input stays in the L2 cache, and a chunk of channels. A quarter or three times
// either size moves EfficientNet-B0 and RegNetY by under 3%.
constexpr int64_t kBandFloats = 96 * 1024;
constexpr int64_t kChunkChannels = 128;
// The multiply-adds that pay for handing work to another thread.
constexpr double kMinTaskWork = 64 * 1024;

Tensor PackWeights(const Tensor& w, int64_t taps) {
  const int64_t channels = w.shape()[0];
  const int64_t group = w.shape()[1];
  Tensor packed(DType::kFloat32, {CeilDiv(channels, kChannelBlock), taps * group * kChannelBlock});
  const float* from = w.data<float>();
  for (int64_t c = 0; c < channels; ++c) {
    float* const to = packed.mutable_data<float>() + c / kChannelBlock * packed.shape()[1] + c % kChannelBlock;
    for (int64_t member = 0; member < group; ++member) {
      for (int64_t tap = 0; tap < taps; ++tap) to[(tap * group + member) * kChannelBlock] = *from++;
    }
  }
  return packed;
}

std::vector<Block> CutIntoBlocks(const WindowAxis& axis) {
  const int64_t most = axis.stride <= simd::SlidingConv::kMaxStride ? simd::SlidingConv::kBlockPixels : 1;
  std::vector<Block> blocks;
  for (int64_t phase = 0; phase < std::min(axis.dilation, axis.output); ++phase) {
    for (int64_t output = phase; output < axis.output; output += most * axis.dilation) {
      const int64_t count = std::min(most, CeilDiv(axis.output - output, axis.dilation));
      // Its inputs are the taps of one long window.
      WindowAxis inputs = axis;
      inputs.kernel += (count - 1) * axis.stride;
      const WindowAxis::Range inside = inputs.TapsInside(output);
      blocks.push_back({output, count, axis.Position(output, 0), inside.begin, inside.end});
    }
  }
  return blocks;
}

struct SlidingWeightsKey {
  using Value = Tensor;
};

}  // namespace

bool SlidingConv::Suits(int64_t group_inputs, int64_t group_outputs) {
  return group_inputs == group_outputs && group_inputs > 0 && kChannelBlock % group_inputs == 0;
}

SlidingConv::SlidingConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w)
    : shape_(shape),
      weights_(KeepingAlive(
          ctx.cache().Get({&w}, SlidingWeightsKey(),
                          [&] { return PackWeights(Transient(w), shape.window.Count(&WindowAxis::kernel)); }))),
      lines_(LinesOf(shape.window)),
      blocks_(CutIntoBlocks(shape.window.axes.back())) {
  // Neighbouring bands read the same rows, so a band is no thinner than the window.
  const int64_t window_rows = shape.window.Count(&WindowAxis::kernel) / shape.window.axes.back().kernel;
  const int64_t lines = std::ssize(lines_);
  const int64_t image_floats = shape.window.Count(&WindowAxis::input) * shape.input.channels;
  const int64_t bands = RoundUp(CeilDiv(image_floats + 1, kBandFloats), shape.input.batch == 1 ? ctx.threads() : 1);
  band_lines_ = std::max(CeilDiv(lines, bands), std::min(window_rows, CeilDiv(lines, ctx.threads())));
}

void SlidingConv::operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
  const int64_t channels = shape_.input.channels;
  const int64_t lines = std::ssize(lines_);
  const int64_t line_floats = shape_.window.axes.back().output * channels;
  const int64_t image_floats = shape_.window.Count(&WindowAxis::input) * channels;
  const int64_t bands = CeilDiv(lines, band_lines_);
  const int64_t chunk = std::min(
      kChunkChannels, RoundUp(CeilDiv(channels, CeilDiv(run.threads, shape_.input.batch * bands)), kChannelBlock));
  const int64_t chunks = CeilDiv(channels, chunk);
  const double work = static_cast<double>(shape_.input.batch * lines * line_floats) *
                      static_cast<double>(weights_.shape()[1]) / kChannelBlock;
  const auto workers = static_cast<int>(std::clamp<double>(work / kMinTaskWork, 1, run.threads));
  ParallelFor(workers, shape_.input.batch * bands * chunks, [&](int64_t task, int) {
    const int64_t image = task / chunks / bands;
    const int64_t line = task / chunks % bands * band_lines_;
    const int64_t c = task % chunks * chunk;
    const int64_t at = (image * lines + line) * line_floats + c;
    Compute({line, std::min(lines, line + band_lines_)}, {c, std::min(channels, c + chunk)},
            {run.In<float>(0) + image * image_floats + c, channels}, epilogue.At(c, at), y + at);
  });
}

void SlidingConv::Compute(Range lines, Range channels, const Source& x, const simd::Epilogue& epilogue,
                          float* y) const {
  const WindowAxis& axis = shape_.window.axes.back();
  const int64_t block_weights = weights_.shape()[1];
  simd::Convolve({.lines = std::span(lines_).subspan(lines.begin, lines.size()),
                  .blocks = blocks_,
                  .line_outputs = axis.output,
                  .row_taps = axis.kernel,
                  .stride = axis.stride,
                  .dilation = axis.dilation,
                  .group = shape_.group_inputs(),
                  .channels = channels.size(),
                  .weights = weights_.data<float>() + channels.begin / kChannelBlock * block_weights,
                  .block_weights = block_weights,
                  .x = x.data,
                  .x_first = x.first,
                  .x_step = x.step,
                  .y = y,
                  .y_step = shape_.output.channels,
                  .epilogue = epilogue});
}

}  // namespace caffe2_lite
