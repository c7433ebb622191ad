// What operators/rewrites/rotation.cc finds, in one pass.
#include <algorithm>
#include <array>
#include <vector>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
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

// Y = X * cos + concat(-X[..., half:], X[..., :half]) * sin, with broadcasting.
class RotateHalves final : public Operator {
 public:
  enum Input : uint8_t { kX, kCos, kSin, kHalf };

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape& x = ctx.Input(kX, {DType::kFloat32}).shape;
    const std::vector<int64_t> ends = ctx.Ints(kHalf);
    C2L_CHECK(!x.empty() && ends.size() == 1, "cannot cut the last axis of ", x, " at ", ends.size(), " places");
    const Shape y = BroadcastShapes(BroadcastShapes(x, ctx.InputLike(kCos, kX).shape), ctx.InputLike(kSin, kX).shape);
    ctx.SetOutput(0, DType::kFloat32, y);
    if (NumElements(y) == 0) return {};
    const int64_t size = y.back();
    const int64_t half = std::clamp<int64_t>(ends[0] < 0 ? ends[0] + x.back() : ends[0], 0, x.back());
    // An X of one column has it in one part, and so has every copy of that.
    const int64_t lower = x.back() == size ? half : half * size;
    std::vector<StridedLayout> layouts;
    std::array<bool, kHalf> stretches = {};
    for (const int i : {kX, kCos, kSin}) {
      const Shape strides = BroadcastStrides(ctx.Input(i).shape, y);
      layouts.push_back(StridedLayout::WithStrides(y, strides));
      stretches[i] = strides.back() == 0;
    }
    return [=, rows = NumElements(y) / size](const RunContext& run) {
      ParallelForRanges(run.threads, rows, GrainFor(kElementsPerTask, size), [&](int64_t begin, int64_t end) {
        std::array<std::vector<float>, kHalf> stretched;
        for (int64_t row = begin; row < end; ++row) {
          std::array<const float*, kHalf> in = {};
          for (const int i : {kX, kCos, kSin}) {
            in[i] = run.In<float>(i) + layouts[i].OffsetOf(row * size);
            if (!stretches[i]) continue;
            stretched[i].assign(size, *in[i]);
            in[i] = stretched[i].data();
          }
          float* const out = run.Out<float>(0) + row * size;
          const int64_t upper = size - lower;
          Turn(in[kX], in[kCos], -1, in[kX] + lower, in[kSin], out, upper);
          Turn(in[kX] + upper, in[kCos] + upper, 1, in[kX], in[kSin] + upper, out + upper, lower);
        }
      });
    };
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
      .ReadsValues({RotateHalves::kHalf})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(RotateHalves::Sizes);
}

}  // namespace caffe2_lite
