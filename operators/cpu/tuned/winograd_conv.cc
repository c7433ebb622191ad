#include <algorithm>
#include <vector>

#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/tuned/conv_algorithms.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/cpu/tuned/winograd_guard.h"
#include "operators/cpu/tuned/winograd_tiles.h"

namespace caffe2_lite {
namespace {

using simd::winograd::kPoints;

constexpr int64_t kLineFloats = kAlignment / sizeof(float);

// A block of tiles goes through all three stages while it is in the cache, but each block reads all the weights.
constexpr int64_t kBlockFloats = 96 * 1024;
constexpr int64_t kMinBlockTiles = 30;

// For each point a matrix [channel, output channel].
simd::PackedMatrices PackWeights(const Tensor& w, int threads, FilterSurvey& survey) {
  using simd::winograd::kTaps;
  constexpr int64_t kRows = 8;  // Of each matrix, transformed together so that they are packed in long runs.
  const WeightShape shape = {w.shape()[0], w.shape()[1], kTaps};
  simd::PackedMatrices packed(kPoints, shape.inputs, shape.outputs);
  ForEachOutputBlock(w, shape, threads, [&](const OutputBlock& block) {
    survey.Add(block);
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

using Kernels = SurveyedFilters<simd::PackedMatrices>;

struct WinogradKey {
  using Value = Kernels;
};

class WinogradConv {
 public:
  WinogradConv(PrepareContext& ctx, const ConvShape& shape, std::shared_ptr<const Kernels> kernels)
      : kernels_(std::move(kernels)),
        tiles_(shape),
        guard_(ctx, shape, kernels_->survey),
        inputs_(shape.input.channels),
        outputs_(shape.output.channels) {
    blocks_ =
        std::max<int64_t>(1, tiles_.size() / std::max(kMinBlockTiles, kBlockFloats / (kPoints * (inputs_ + outputs_))));
    // Threads take whole blocks if there are enough, and otherwise share each stage of each block.
    workers_ = blocks_ >= 2 * int64_t{ctx.threads()} ? ctx.threads() : 1;
    blocks_ = RoundUp(blocks_, workers_);
    // An odd number of cache lines keeps the points out of each other's cache sets.
    const auto stride = [&](int64_t channels) {
      return (CeilDiv(CeilDiv(tiles_.size(), blocks_) * channels, kLineFloats) | 1) * kLineFloats;
    };
    input_stride_ = stride(inputs_);
    output_stride_ = stride(outputs_);
    scratch_ = ctx.ReserveScratch<float>(workers_ * BlockFloats());
  }

  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
    const int threads = workers_ > 1 ? 1 : run.threads;
    ParallelFor(workers_, blocks_, [&](int64_t block, int worker) {
      const int64_t first = tiles_.size() * block / blocks_;
      const int64_t count = tiles_.size() * (block + 1) / blocks_ - first;
      float* const in = run.Scratch<float>(scratch_) + worker * BlockFloats();
      float* const out = in + kPoints * input_stride_;
      ParallelFor(threads, count, [&](int64_t i, int) {
        const WinogradTiles::Tile tile = tiles_.At(run.In<float>(0), first + i);
        simd::winograd::TransformInput(tile.pixels, inputs_, in + i * inputs_, {input_stride_});
        guard_.Inspect(run, tile);
      });
      ParallelFor(threads, kPoints, [&](int64_t point, int) {
        simd::Multiply({{in + point * input_stride_, count, inputs_},
                        (*kernels_->packed)[point],
                        out + point * output_stride_,
                        outputs_});
      });
      ParallelFor(threads, count, [&](int64_t i, int) {
        tiles_.TransformOutput(out + i * outputs_, output_stride_, first + i, 0, outputs_,
                               guard_.Suspects(run, first + i), epilogue, y);
      });
    });
    guard_.Mend(run, tiles_, epilogue, y);
  }

 private:
  int64_t BlockFloats() const { return kPoints * (input_stride_ + output_stride_); }

  std::shared_ptr<const Kernels> kernels_;
  WinogradTiles tiles_;
  WinogradGuard guard_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t blocks_;
  int workers_;
  // From one point's matrix [tile, channel] to the next, before and after the products.
  int64_t input_stride_;
  int64_t output_stride_;
  size_t scratch_;
};

}  // namespace

LayerEpilogue::Product PrepareWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  std::shared_ptr<const Kernels> kernels = ctx.cache().Get({&w}, WinogradKey(), [&] {
    return Kernels(
        w, [&](FilterSurvey& survey) { return PackWeights(w, ctx.threads(), survey); }, WinogradGuard::Covers);
  });
  if (!kernels->packed) return {};
  return WinogradConv(ctx, shape, std::move(kernels));
}

}  // namespace caffe2_lite
