#include <algorithm>

#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/cache_lines.h"
#include "operators/cpu/tuned/conv_algorithms.h"
#include "operators/cpu/tuned/winograd_filters.h"
#include "operators/cpu/tuned/winograd_guard.h"
#include "operators/cpu/tuned/winograd_tiles.h"

namespace caffe2_lite {
namespace {

using simd::StaggeredStride;
using simd::winograd::kPoints;

// A block of tiles goes through all three stages while it is in the cache, but each block reads all the weights.
constexpr int64_t kBlockFloats = 96 * 1024;
constexpr int64_t kMinBlockTiles = 30;

struct WinogradKey {
  using Value = PointFilters;
};

class WinogradConv {
 public:
  WinogradConv(PrepareContext& ctx, const ConvShape& shape, std::shared_ptr<const PointFilters> filters)
      : filters_(std::move(filters)),
        tiles_(shape),
        guard_(ctx, shape, filters_->survey),
        inputs_(shape.input.channels),
        outputs_(shape.output.channels) {
    blocks_ =
        std::max<int64_t>(1, tiles_.size() / std::max(kMinBlockTiles, kBlockFloats / (kPoints * (inputs_ + outputs_))));
    // Threads take whole blocks if there are enough, and otherwise share each stage of each block.
    workers_ = blocks_ >= 2 * int64_t{ctx.threads()} ? ctx.threads() : 1;
    blocks_ = RoundUp(blocks_, workers_);
    input_stride_ = StaggeredStride(CeilDiv(tiles_.size(), blocks_) * inputs_);
    output_stride_ = StaggeredStride(CeilDiv(tiles_.size(), blocks_) * outputs_);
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
                        filters_->floats->points[point],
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

  std::shared_ptr<const PointFilters> filters_;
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
  std::shared_ptr<const PointFilters> filters = ctx.cache().Get({&w}, WinogradKey(), [&] {
    const auto pack = [&](FilterSurvey& survey) { return TransformFilters(w, ctx.threads(), survey); };
    return PointFilters({w, pack, WinogradGuard::Covers}, Precision::kExact, ctx.threads());
  });
  if (!filters->floats) return {};
  return WinogradConv(ctx, shape, std::move(filters));
}

}  // namespace caffe2_lite
