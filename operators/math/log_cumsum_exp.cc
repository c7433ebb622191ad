#include <algorithm>
#include <cmath>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/scalar.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

// The fewest elements that another thread takes.
constexpr int64_t kPart = 4096;

// log(exp(a) + exp(b)).
double LogAddExp(double a, double b) {
  const double high = scalar::Max()(a, b);
  return std::isinf(high) ? high : high + std::log1p(std::exp(std::min(a, b) - high));
}

template <class T>
void Accumulate(const T* x, T* y, int64_t length, int64_t stride) {
  double total = scalar::kLowest<double>;
  WorkMeter meter;
  for (int64_t i = 0; i < length; ++i) {
    meter.Add();
    total = LogAddExp(total, x[i * stride]);
    y[i * stride] = static_cast<T>(total);
  }
}

// The logarithm of each running sum of exponentials along an axis.
class LogCumSumExp final : public Operator {
 public:
  explicit LogCumSumExp(const Args& args) : axis_(args.Int("axis", 0)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    const AxisSplit split = SplitAtAxis(x.shape, axis_);
    ctx.SetOutput(0, x.dtype, x.shape);
    ctx.AllowInPlace(0);
    return FloatTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
      return [split](const RunContext& run) {
        const int64_t lines = split.outer * split.inner;
        ParallelForRanges(run.threads, lines, GrainFor(kPart, split.length), [&](int64_t begin, int64_t end) {
          for (int64_t line = begin; line < end; ++line) {
            const int64_t first = line / split.inner * split.length * split.inner + line % split.inner;
            Accumulate(run.In<T>(0) + first, run.Out<T>(0) + first, split.length, split.inner);
          }
        });
      };
    });
  }

  void Axes(AxisContext& ctx) const {
    const bool is_along = ctx.AxisOf(0) == NormalizeAxis(axis_, ctx.Input(0).rank());
    if (is_along && ctx.Input(0).fact.outer != 1) return;
    ctx.Keep(0);
    if (is_along) ctx.LookBack();
  }

 private:
  int64_t axis_;
};

}  // namespace

void RegisterLogCumSumExp(Registry& registry) {
  registry.Add<LogCumSumExp>("LogCumSumExp")
      .WidensHalves()
      .Axes(RuleOf<LogCumSumExp>)
      .Sizes(ShapedLike(0))
      .NeedsOpset(29);
}

}  // namespace caffe2_lite
