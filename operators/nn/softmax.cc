#include "operators/nn/softmax.h"

#include <algorithm>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/cpu/simd/normalize.h"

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
    const int64_t grain = GrainFor(kGrainElements, split.length);
    if (ctx.tuned() && x.dtype == DType::kFloat32 && split.inner == 1 && !args_.logarithm) {
      return [rows = split.outer, cols = split.length, grain](const RunContext& run) {
        ParallelForRanges(run.threads, rows, grain, [&](int64_t begin, int64_t end) {
          simd::Softmax(run.In<float>(0) + begin * cols, run.Out<float>(0) + begin * cols, end - begin, cols);
        });
      };
    }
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
};

}  // namespace

void RegisterSoftmax(Registry& registry) {
  registry.Add<Softmax>("Softmax", false).WidensHalves().Axes(RuleOf<Softmax>).Sizes(ShapedLike(0));
  registry.Add<Softmax>("LogSoftmax", true).WidensHalves().Axes(RuleOf<Softmax>).Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
