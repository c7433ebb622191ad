#include "operators/nn/softmax.h"

#include <algorithm>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/line_tiles.h"
#include "operators/cpu/simd/softmax.h"
#include "operators/cpu/simd/transpose.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kGrainElements = 8192;

// Normalises along one axis.
class Softmax final : public OperatorWith<SoftmaxArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    const AxisSplit split = SplitAtAxis(x.shape, args_.axis);
    ctx.SetOutput(0, x.dtype, x.shape);
    ctx.AllowInPlace(0);
    if (ctx.tuned() && x.dtype == DType::kFloat32) return PrepareTuned(ctx, split);
    const int64_t grain = GrainFor(kGrainElements, split.length);
    return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
      return [this, split, grain](const RunContext& run) {
        ParallelForRanges(run.threads, split.outer * split.inner, grain, [&](int64_t begin, int64_t end) {
          for (int64_t line = begin; line < end; ++line) {
            const int64_t at = line / split.inner * split.length * split.inner + line % split.inner;
            SoftmaxLine(run.In<T>(0) + at, run.Out<T>(0) + at, split.length, split.inner, args_.logarithm);
          }
        });
      };
    });
  }

  void Axes(AxisContext& ctx) const { ctx.KeepExcept(0, args_.axis); }

 private:
  Kernel PrepareTuned(PrepareContext& ctx, const AxisSplit& split) const {
    const auto result = args_.logarithm ? simd::SoftmaxResult::kLogarithms : simd::SoftmaxResult::kProbabilities;
    const LineTiles tiles(split, simd::kSoftmaxTileElements, simd::kSoftmaxTileWidth);
    if (split.inner == 1 || split.inner >= 8 || split.length <= 16) {
      return [result, tiles](const RunContext& run) {
        tiles.ForEach(run.threads, [&](const LineTiles::Tile& tile) {
          simd::Softmax(result, run.In<float>(0) + tile.offset, tile.lines, run.Out<float>(0) + tile.offset);
        });
      };
    }
    // Long lines that are too few to fill a vector are made rows.
    return [result, tiles, scratch = ctx.ReserveScratch<float>(ctx.Input(0).size())](const RunContext& run) {
      tiles.ForEach(run.threads, [&](const LineTiles::Tile& tile) {
        const auto [groups, size, length, stride, width] = tile.lines;
        float* const rows = run.Scratch<float>(scratch) + tile.offset;
        for (int64_t at = 0; at < groups * size; at += size)
          simd::Transpose({length, width, width, length}, run.In<float>(0) + tile.offset + at, rows + at);
        simd::Softmax(result, rows, simd::Lines::Rows(groups * width, length), rows);
        for (int64_t at = 0; at < groups * size; at += size)
          simd::Transpose({width, length, length, width}, rows + at, run.Out<float>(0) + tile.offset + at);
      });
    };
  }
};

}  // namespace

void RegisterSoftmax(Registry& registry) {
  registry.Add<Softmax>("Softmax", false).WidensHalves().Axes(RuleOf<Softmax>).Sizes(ShapedLike(0));
  registry.Add<Softmax>("LogSoftmax", true).WidensHalves().Axes(RuleOf<Softmax>).Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
