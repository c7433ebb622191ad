// CumSum and CumProd.
#include <algorithm>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/operands.h"
#include "operators/common/scalar.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

template <class Combine, int kIdentity>
class Cumulative final : public Operator {
 public:
  explicit Cumulative(const Args& args)
      : exclusive_(args.Bool("exclusive", false)), reverse_(args.Bool("reverse", false)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    using Types = FloatTypes::With<int32_t, int64_t, uint32_t, uint64_t>;
    const TensorInfo& x = ctx.Input(0, Types::kSet);
    const AxisSplit split = SplitAtAxis(x.shape, ScalarInt(ctx, 1));
    ctx.SetOutput(0, x.dtype, x.shape);
    const auto accumulate = Types::Dispatch(x.dtype, []<class T>() { return &Cumulative::template Accumulate<T>; });
    return [this, split, accumulate](const RunContext& run) {
      const int64_t grain = CeilDiv(kElementsPerTask, split.length * split.inner);
      ParallelForRanges(run.threads, split.outer, grain, [&](int64_t begin, int64_t end) {
        WorkMeter meter;
        for (int64_t block = begin; block < end; ++block) (this->*accumulate)(run, split, block, meter);
      });
    };
  }

  void Axes(AxisContext& ctx) const {
    const bool is_along = ctx.AxisOf(0) == NormalizeAxis(ctx.Preparing().Ints(1)[0], ctx.Input(0).rank());
    if (is_along && (reverse_ || ctx.Input(0).fact.outer != 1)) return;
    ctx.Keep(0);
    if (is_along) ctx.LookBack();
  }

 private:
  // Each slice of the output is the one before it combined with a slice of the input.
  template <class T>
  void Accumulate(const RunContext& run, AxisSplit split, int64_t block, WorkMeter& meter) const {
    const int64_t step = reverse_ ? -split.inner : split.inner;
    const int64_t lag = exclusive_ ? step : 0;
    const int64_t first = (block * split.length + (reverse_ ? split.length - 1 : 0)) * split.inner;
    const T* const x = run.In<T>(0) + first;
    T* const y = run.Out<T>(0) + first;
    // Long slices go a part at a time.
    const int64_t width = std::min(split.inner, WorkMeter::kPeriod);
    for (int64_t begin = 0; begin < split.inner; begin += width) {
      const int64_t end = std::min(split.inner, begin + width);
      for (int64_t i = begin; i < end; ++i) y[i] = exclusive_ ? T{kIdentity} : x[i];
      meter.Add((end - begin) * split.length);
      WorkMeter own;  // It stays in a register.
      for (int64_t slice = 1; slice < split.length; ++slice) {
        for (int64_t i = slice * step + begin; i < slice * step + end; ++i) y[i] = Combine()(y[i - step], x[i - lag]);
        own.Add(end - begin);
      }
    }
  }

  bool exclusive_;
  bool reverse_;
};

}  // namespace

void RegisterCumulative(Registry& registry) {
  registry.Add<Cumulative<scalar::Mul, 1>>("CumProd")
      .Inputs({"X", "axis"})
      .ReadsValues({1})
      .WidensHalves()
      .Axes(RuleOf<Cumulative<scalar::Mul, 1>>)
      .Sizes(ShapedLike(0))
      .NeedsOpset(26);
  registry.Add<Cumulative<scalar::Add, 0>>("CumSum")
      .Inputs({"X", "axis"})
      .ReadsValues({1})
      .WidensHalves()
      .Axes(RuleOf<Cumulative<scalar::Add, 0>>)
      .Sizes(ShapedLike(0));
}

}  // namespace caffe2_lite
