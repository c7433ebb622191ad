#include <algorithm>
#include <utility>

#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/memory/packed_memory.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/cache_lines.h"
#include "operators/cpu/simd/winograd_product.h"
#include "operators/cpu/tuned/conv_algorithms.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/cpu/tuned/winograd_guard.h"
#include "operators/cpu/tuned/winograd_tiles.h"

namespace caffe2_lite {
namespace {

using simd::winograd::kChannelBlock;
using simd::winograd::kGroupFloats;
using simd::winograd::kGroupTiles;
using simd::winograd::kTaps;

// The points of a band of tiles stay in the L2 cache while all the kernels go by. Half as much is 7% slower on 14x14
// pixels of 256 channels.
constexpr int64_t kBandFloats = 160 * 1024;

// [block of outputs, input, tap, output of the block]
std::shared_ptr<float> PackWeights(const Tensor& w, int threads, FilterSurvey& survey) {
  const WeightShape shape = {w.shape()[0], w.shape()[1], kTaps};
  const int64_t depth = shape.inputs * kTaps;
  auto packed = std::static_pointer_cast<float>(AllocatePacked(simd::PackedSize(depth, shape.outputs) * sizeof(float)));
  ForEachOutputBlock(w, shape, threads, [&](const OutputBlock& block) {
    survey.Add(block);
    for (int64_t c = 0; c < block.count; c += kChannelBlock) {
      const int64_t count = std::min(kChannelBlock, block.count - c);
      float* to = packed.get() + (block.first + c) * depth;
      for (int64_t k = 0; k < depth; ++k, to += kChannelBlock) {
        std::fill(std::copy_n(block.data + k * block.count + c, count, to), to + kChannelBlock, 0.F);
      }
    }
  });
  MoveToPanels(w, shape, packed, kChannelBlock);
  return packed;
}

using Kernels = SurveyedFilters<std::shared_ptr<float>>;

struct SmallWinogradKey {
  using Value = Kernels;
};

class SmallWinogradConv {
 public:
  SmallWinogradConv(PrepareContext& ctx, const ConvShape& shape, std::shared_ptr<const Kernels> kernels)
      : kernels_(std::move(kernels)),
        tiles_(shape),
        guard_(ctx, shape, kernels_->survey),
        inputs_(shape.input.channels),
        outputs_(shape.output.channels),
        groups_(CeilDiv(tiles_.size(), kGroupTiles)),
        group_floats_(CeilDiv(inputs_, kChannelBlock) * kGroupFloats) {
    band_groups_ = CeilDiv(groups_, CeilDiv(groups_, std::max<int64_t>(1, kBandFloats / group_floats_)));
    worker_floats_ = band_groups_ * (group_floats_ + kGroupFloats);
    scratch_ = ctx.ReserveScratch<float>(ctx.threads() * worker_floats_);
  }

  // A task is a band of tiles and a block of outputs. Each thread transforms the bands that it needs for itself, which
  // costs less than fetching them from another's cache.
  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
    const int64_t blocks = CeilDiv(outputs_, kChannelBlock);
    ParallelForRanges(run.threads, tiles_.size(), kInspectedTiles, [&](int64_t begin, int64_t end) {
      for (int64_t tile = begin; tile < end; ++tile) guard_.Inspect(run, tiles_.At(run.In<float>(0), tile));
    });
    SmallBuffer<int64_t> held_bands(run.threads);
    std::ranges::fill(held_bands.span(), -1);
    ParallelFor(run.threads, CeilDiv(groups_, band_groups_) * blocks, [&](int64_t task, int worker) {
      const int64_t band = task / blocks;
      const int64_t groups = std::min(band_groups_, groups_ - band * band_groups_);
      const int64_t first = band * band_groups_ * kGroupTiles;
      float* const points = run.Scratch<float>(scratch_) + worker * worker_floats_;
      float* const products = points + band_groups_ * group_floats_;
      if (std::exchange(held_bands[worker], band) != band) {
        for (int64_t i = 0; i < groups * kGroupTiles; ++i) {
          simd::winograd::TransformInput(tiles_.At(run.In<float>(0), first + i).pixels, inputs_,
                                         points + Place(i, group_floats_), {kStaggeredStride, kGroupFloats});
        }
      }
      const int64_t channel = task % blocks * kChannelBlock;
      simd::winograd::Multiply(
          {points, groups, inputs_, kernels_->packed->get() + channel * inputs_ * kTaps, products});
      for (int64_t i = 0; i < std::min(groups * kGroupTiles, tiles_.size() - first); ++i) {
        tiles_.TransformOutput(products + Place(i, kGroupFloats), kStaggeredStride, first + i, channel,
                               std::min(kChannelBlock, outputs_ - channel), guard_.Suspects(run, first + i), epilogue,
                               y);
      }
    });
    guard_.Mend(run, tiles_, epilogue, y);
  }

 private:
  static constexpr int64_t kInspectedTiles = 32;
  static constexpr int64_t kStaggeredStride = kGroupTiles * kChannelBlock;

  // Where a tile of a band has its first point.
  static int64_t Place(int64_t tile, int64_t group_floats) {
    return tile / kGroupTiles * group_floats + tile % kGroupTiles * kChannelBlock;
  }

  std::shared_ptr<const Kernels> kernels_;
  WinogradTiles tiles_;
  WinogradGuard guard_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t groups_;
  int64_t group_floats_;
  int64_t band_groups_;
  int64_t worker_floats_;
  size_t scratch_;
};

}  // namespace

LayerEpilogue::Product PrepareSmallWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  std::shared_ptr<const Kernels> kernels = ctx.cache().Get({&w}, SmallWinogradKey(), [&] {
    return Kernels(
        w, [&](FilterSurvey& survey) { return PackWeights(w, ctx.threads(), survey); }, WinogradGuard::Covers);
  });
  if (!kernels->packed) return {};
  return SmallWinogradConv(ctx, shape, std::move(kernels));
}

}  // namespace caffe2_lite
