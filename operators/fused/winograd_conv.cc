#include <algorithm>
#include <utility>

#include "caffe2_lite/base/memory.h"
#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "operators/fused/conv_algorithms.h"
#include "operators/fused/pack_weights.h"
#include "operators/simd/winograd.h"

namespace caffe2_lite {
namespace {

using simd::winograd::kInputSide;
using simd::winograd::kOutputSide;
using simd::winograd::kPoints;

constexpr int64_t kLineFloats = kAlignment / sizeof(float);

// The transformed weights are four times as large, so a small image cannot pay for reading them, and few channels
// cannot pay for the transforms. These bounds admit ResNet-50's 14x14 layers and not its 7x7 ones.
constexpr int64_t kMinPixels = 100;
constexpr int64_t kMinChannels = 16;

// A block of tiles goes through all three stages while it is in the cache, but each block reads all the weights.
constexpr int64_t kBlockFloats = 96 * 1024;
constexpr int64_t kMinBlockTiles = 30;

// For each point a matrix [channel, output channel].
simd::PackedMatrices PackWeights(const Tensor& w, int threads) {
  constexpr int64_t kTaps = 9;
  constexpr int64_t kRows = 8;  // Of each matrix, transformed together so that they are packed in long runs.
  const WeightShape shape = {w.shape()[0], w.shape()[1], kTaps};
  simd::PackedMatrices packed(kPoints, shape.inputs, shape.outputs);
  ForEachOutputBlock(w, shape, threads, [&](const OutputBlock& block) {
    const int64_t stride = kRows * block.count + kLineFloats;
    std::vector<float> points(kPoints * stride);
    for (int64_t row = 0; row < shape.inputs; row += kRows) {
      const int64_t rows = std::min(kRows, shape.inputs - row);
      for (int64_t i = 0; i < rows; ++i) {
        simd::winograd::TransformKernels(block.data + (row + i) * kTaps * block.count, block.count,
                                         &points[i * block.count], stride);
      }
      for (int point = 0; point < kPoints; ++point) {
        packed.Set(point, {&points[point * stride], rows, block.count, block.count}, row, block.first);
      }
    }
  });
  return packed;
}

class WinogradConv {
 public:
  WinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w)
      : weights_(
            ctx.cache().Get<simd::PackedMatrices>({&w}, "winograd", [&] { return PackWeights(w, ctx.threads()); })),
        rows_(shape.window.axes[0]),
        cols_(shape.window.axes[1]),
        inputs_(shape.input.channels),
        outputs_(shape.output.channels),
        zeros_(inputs_),
        tiles_down_(CeilDiv(rows_.output, kOutputSide)),
        tiles_across_(CeilDiv(cols_.output, kOutputSide)),
        tiles_(shape.input.batch * tiles_down_ * tiles_across_) {
    blocks_ = std::max<int64_t>(1, tiles_ / std::max(kMinBlockTiles, kBlockFloats / (kPoints * (inputs_ + outputs_))));
    // Threads take whole blocks if there are enough, and otherwise share each stage of each block.
    workers_ = blocks_ >= 2 * int64_t{ctx.threads()} ? ctx.threads() : 1;
    blocks_ = RoundUp(blocks_, workers_);
    // An odd number of cache lines keeps the points out of each other's cache sets.
    const auto stride = [&](int64_t channels) {
      return (CeilDiv(CeilDiv(tiles_, blocks_) * channels, kLineFloats) | 1) * kLineFloats;
    };
    input_stride_ = stride(inputs_);
    output_stride_ = stride(outputs_);
    scratch_ = ctx.ReserveScratch<float>(workers_ * BlockFloats());
  }

  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
    const int threads = workers_ > 1 ? 1 : run.threads;
    ParallelFor(workers_, blocks_, [&](int64_t block, int worker) {
      const int64_t first = tiles_ * block / blocks_;
      const int64_t count = tiles_ * (block + 1) / blocks_ - first;
      float* const in = run.Scratch<float>(scratch_) + worker * BlockFloats();
      float* const out = in + kPoints * input_stride_;
      ParallelFor(threads, count,
                  [&](int64_t i, int) { TransformInput(run.In<float>(0), first + i, in + i * inputs_); });
      ParallelFor(threads, kPoints, [&](int64_t point, int) {
        simd::Multiply(
            {{in + point * input_stride_, count, inputs_}, (*weights_)[point], out + point * output_stride_, outputs_});
      });
      ParallelFor(threads, count, [&](int64_t i, int) { TransformOutput(out + i * outputs_, first + i, epilogue, y); });
    });
  }

 private:
  // A tile's first output pixel.
  struct Corner {
    int64_t image;
    int64_t row;
    int64_t col;
  };

  Corner CornerOf(int64_t tile) const {
    return {tile / tiles_across_ / tiles_down_, tile / tiles_across_ % tiles_down_ * kOutputSide,
            tile % tiles_across_ * kOutputSide};
  }

  int64_t BlockFloats() const { return kPoints * (input_stride_ + output_stride_); }

  void TransformInput(const float* x, int64_t tile, float* points) const {
    const Corner corner = CornerOf(tile);
    std::array<const float*, kPoints> pixels;
    for (int i = 0; i < kInputSide; ++i) {
      const int64_t row = corner.row - rows_.pad_begin + i;
      for (int j = 0; j < kInputSide; ++j) {
        const int64_t col = corner.col - cols_.pad_begin + j;
        const bool inside = row >= 0 && row < rows_.input && col >= 0 && col < cols_.input;
        pixels[i * kInputSide + j] =
            inside ? x + ((corner.image * rows_.input + row) * cols_.input + col) * inputs_ : zeros_.data();
      }
    }
    simd::winograd::TransformInput(pixels, inputs_, points, input_stride_);
  }

  void TransformOutput(const float* points, int64_t tile, const simd::Epilogue& epilogue, float* y) const {
    const Corner corner = CornerOf(tile);
    const int64_t at = ((corner.image * rows_.output + corner.row) * cols_.output + corner.col) * outputs_;
    const auto inside = [](int64_t left) { return static_cast<int>(std::min<int64_t>(kOutputSide, left)); };
    simd::winograd::TransformOutput(points, output_stride_, outputs_,
                                    {y + at, cols_.output * outputs_, inside(rows_.output - corner.row),
                                     inside(cols_.output - corner.col), epilogue.At(0, at)});
  }

  std::shared_ptr<const simd::PackedMatrices> weights_;
  WindowAxis rows_;
  WindowAxis cols_;
  int64_t inputs_;
  int64_t outputs_;
  std::vector<float> zeros_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  int64_t blocks_;
  int workers_;
  // From one point's matrix [tile, channel] to the next, before and after the products.
  int64_t input_stride_;
  int64_t output_stride_;
  size_t scratch_;
};

}  // namespace

// The batch plays no part, so that an image's result does not depend on how many come with it.
bool WinogradPays(const ConvShape& shape) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output >= kOutputSide;
  };
  return shape.groups == 1 && shape.window.axes.size() == 2 && std::ranges::all_of(shape.window.axes, suits) &&
         shape.window.Count(&WindowAxis::output) >= kMinPixels && shape.input.channels >= kMinChannels;
}

Tail::Product PrepareWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  return WinogradConv(ctx, shape, w);
}

}  // namespace caffe2_lite
