// What operators/rewrites/rotation.cc finds, in one pass.
#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/row_kernel.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/lane_loop.h"
#include "operators/common/strided_layout.h"
#include "operators/common/strided_loop.h"

namespace caffe2_lite {
namespace {

// Inlining would lose the promises that let it be vectorised.
[[gnu::noinline]] void Turn(const float* __restrict x, const float* __restrict cos, float sign,
                            const float* __restrict partner, const float* __restrict sin, float* __restrict y,
                            int64_t count) {
  ForEachLane(count, [&](int64_t i) { y[i] = x[i] * cos[i] + sign * partner[i] * sin[i]; });
}

enum Input : uint8_t { kX, kCos, kSin, kHalf };

// It turns one line, along the last axis, at a time.
class Rotation final : public LayerKernel {
 public:
  // `y` is not empty, and the first `lower` elements of a line are its lower half.
  Rotation(const PrepareContext& ctx, const Shape& y, int64_t lower)
      : size_(y.back()), lower_(lower), lines_(NumElements(y) / size_), has_whole_x_(ctx.Input(kX).shape == y) {
    for (const int i : {kX, kCos, kSin}) {
      const Shape strides = BroadcastStrides(ctx.Input(i).shape, y);
      layouts_.push_back(StridedLayout::WithStrides(y, strides));
      stretches_[i] = strides.back() == 0;
    }
  }

  void Run(const RunContext& run) const override { TurnLines(run, nullptr); }
  void RunRows(const RunContext& run, const RowSet& rows) const override { TurnLines(run, &rows); }

  bool WorksBy(int64_t rows) const override { return lines_ % rows == 0; }
  bool ReadsByRow(int input) const override { return input == kX && has_whole_x_; }

 private:
  void TurnLines(const RunContext& run, const RowSet* rows) const {
    const int64_t height = rows != nullptr ? lines_ / rows->rows() : 1;
    ParallelForRanges(run.threads, lines_, GrainFor(kElementsPerTask, size_), [&](int64_t begin, int64_t end) {
      std::array<std::vector<float>, kHalf> stretched;
      for (int64_t line = begin; line < end; ++line) {
        if (rows != nullptr && !rows->Has(line / height)) continue;
        std::array<const float*, kHalf> in = {};
        for (const int i : {kX, kCos, kSin}) {
          in[i] = run.In<float>(i) + layouts_[i].OffsetOf(line * size_);
          if (!stretches_[i]) continue;
          stretched[i].assign(size_, *in[i]);
          in[i] = stretched[i].data();
        }
        float* const out = run.Out<float>(0) + line * size_;
        const int64_t upper = size_ - lower_;
        Turn(in[kX], in[kCos], -1, in[kX] + lower_, in[kSin], out, upper);
        Turn(in[kX] + upper, in[kCos] + upper, 1, in[kX], in[kSin] + upper, out + upper, lower_);
      }
    });
  }

  int64_t size_;
  int64_t lower_;
  int64_t lines_;
  bool has_whole_x_;
  std::vector<StridedLayout> layouts_;
  std::array<bool, kHalf> stretches_ = {};
};

// Y = X * cos + concat(-X[..., half:], X[..., :half]) * sin, with broadcasting.
class RotateHalves final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape& x = ctx.Input(kX, {DType::kFloat32}).shape;
    const std::vector<int64_t> ends = ctx.Ints(kHalf);
    C2L_CHECK(!x.empty() && ends.size() == 1, "cannot cut the last axis of ", x, " at ", ends.size(), " places");
    const Shape y = BroadcastShapes(BroadcastShapes(x, ctx.InputLike(kCos, kX).shape), ctx.InputLike(kSin, kX).shape);
    ctx.SetOutput(0, DType::kFloat32, y);
    if (NumElements(y) == 0) return {};
    const int64_t half = std::clamp<int64_t>(ends[0] < 0 ? ends[0] + x.back() : ends[0], 0, x.back());
    // An X of one column has it in one part, and so has every copy of that.
    return AsKernel(std::make_shared<Rotation>(ctx, y, x.back() == y.back() ? half : half * y.back()));
  }

  static void Sizes(SizeContext& ctx) {
    const auto joined = [&](const std::optional<Dims>& shape, int input) -> std::optional<Dims> {
      const std::optional<Dims> other = ctx.ShapeOf(input);
      return shape && other ? std::optional(BroadcastDims(*shape, *other)) : std::nullopt;
    };
    ctx.SetShape(0, joined(joined(ctx.ShapeOf(kX), kCos), kSin));
  }
};

}  // namespace

void RegisterRotateHalves(Registry& registry) {
  registry.Add<RotateHalves>("RotateHalves")
      .Inputs({"X", "cos", "sin", "half"})
      .ReadsValues({kHalf})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(RotateHalves::Sizes);
}

}  // namespace caffe2_lite
