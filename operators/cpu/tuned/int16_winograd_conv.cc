// Winograd's F(4x4, 3x3) with its products in int16. A block of tiles is transformed and rounded, and then multiplied
// and transformed back a strip of outputs at a time, so that the products stay in the L2 cache.
#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/cache_lines.h"
#include "operators/cpu/simd/int16_points.h"
#include "operators/cpu/tuned/conv_algorithms.h"
#include "operators/cpu/tuned/winograd_filters.h"
#include "operators/cpu/tuned/winograd_guard.h"
#include "operators/cpu/tuned/winograd_tiles.h"

namespace caffe2_lite {
namespace {

using simd::StaggeredStride;
using simd::winograd::kPoints;
using simd::winograd::RoundedFilters;
using simd::winograd::RoundedPoints;

// Each block reads all the weights. From 24 to 48 tiles, the time on 64 to 256 channels is the same within 2%.
constexpr int64_t kMaxBlockTiles = 42;
// With fewer tiles than this for each, threads share out the strips instead, so that each reads part of the weights.
// Each then transforms the tiles for itself. On 28x28 pixels, sharing their points takes half as long again.
constexpr int64_t kMinOwnTiles = 18;

struct Int16WinogradKey {
  using Value = PointFilters;
};

class Int16WinogradConv {
 public:
  Int16WinogradConv(PrepareContext& ctx, const ConvShape& shape, std::shared_ptr<const PointFilters> filters)
      : filters_(std::move(filters)),
        tiles_(shape),
        guard_(ctx, shape, filters_->survey),
        outputs_(shape.output.channels),
        bands_(tiles_.size() < kMinOwnTiles * ctx.threads() ? std::gcd(Rounded().strips(), ctx.threads()) : 1),
        blocks_(std::min(tiles_.size(), RoundUp(CeilDiv(tiles_.size(), kMaxBlockTiles), ctx.threads() / bands_))),
        workers_(static_cast<int>(std::min<int64_t>(ctx.threads(), bands_ * blocks_))),
        starts_(CeilDiv(tiles_.size(), blocks_)),
        rounded_floats_(RoundedPoints::Floats(Rounded(), std::ssize(starts_))),
        product_stride_(StaggeredStride(std::ssize(starts_) * Rounded().StripCols(0))),
        scratch_(ctx.ReserveScratch<float>(workers_ * WorkerFloats())) {
    std::iota(starts_.begin(), starts_.end(), 0);
  }

  void operator()(const RunContext& run, const simd::Epilogue& epilogue, float* y) const {
    ParallelFor(workers_, blocks_ * bands_, [&](int64_t task, int worker) {
      Convolve(run, task / bands_, task % bands_, run.Scratch<float>(scratch_) + worker * WorkerFloats(), epilogue, y);
    });
    guard_.Mend(run, tiles_, epilogue, y);
  }

 private:
  const RoundedFilters& Rounded() const { return *filters_->rounded; }
  int64_t WorkerFloats() const { return rounded_floats_ + kPoints * product_stride_; }

  void Convolve(const RunContext& run, int64_t block, int64_t band, float* memory, const simd::Epilogue& epilogue,
                float* y) const {
    const int64_t first = tiles_.size() * block / blocks_;
    const int64_t count = tiles_.size() * (block + 1) / blocks_ - first;
    const RoundedPoints points(Rounded(), std::ssize(starts_), memory);
    std::array<simd::winograd::OutputSet, kMaxBlockTiles> suspects = {};
    for (int64_t i = 0; i < count; ++i) {
      const WinogradTiles::Tile tile = tiles_.At(run.In<float>(0), first + i);
      const bool is_usable = simd::winograd::TransformAndRound(tile.pixels, points, i);
      suspects[i] = is_usable ? guard_.Judge(tile) : simd::winograd::FirstOutputs(tile.rows, tile.cols);
      if (band == 0) guard_.Record(run, tile.number, suspects[i]);
    }

    float* const products = memory + rounded_floats_;
    const int64_t width = Rounded().StripCols(0);
    const int64_t strips = Rounded().strips() / bands_;
    for (int64_t strip = band * strips; strip < (band + 1) * strips; ++strip) {
      CheckInterrupt();
      for (int point = 0; point < kPoints; ++point) {
        simd::winograd::Multiply({points, std::span(starts_).first(count), simd::LeftMatrix::kOneRun, point, strip,
                                  products + point * product_stride_, width});
      }
      const int64_t col = strip * simd::kPackedColumnGrain;
      for (int64_t i = 0; i < count; ++i) {
        tiles_.TransformOutput(products + i * width, product_stride_, first + i, col, std::min(width, outputs_ - col),
                               suspects[i], epilogue, y);
      }
    }
  }

  std::shared_ptr<const PointFilters> filters_;
  WinogradTiles tiles_;
  WinogradGuard guard_;
  int64_t outputs_;
  // A task is a block of tiles and a band of strips.
  int64_t bands_;
  int64_t blocks_;
  int workers_;
  std::vector<int64_t> starts_;  // The numbers of a block's tiles.
  int64_t rounded_floats_;
  int64_t product_stride_;  // From one point's matrix [tile, output of a strip] to the next.
  size_t scratch_;
};

}  // namespace

LayerEpilogue::Product PrepareInt16WinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  std::shared_ptr<const PointFilters> filters = ctx.cache().Get({&w}, Int16WinogradKey(), [&] {
    const auto pack = [&](FilterSurvey& survey) { return TransformFilters(w, ctx.threads(), survey); };
    return PointFilters({w, pack, WinogradGuard::Covers}, Precision::kFast, ctx.threads());
  });
  if (!filters->rounded) return {};
  return Int16WinogradConv(ctx, shape, std::move(filters));
}

}  // namespace caffe2_lite
