// CumSum and CumProd.
#include <algorithm>
#include <array>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/line_tiles.h"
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
    if (x.size() == 0) return {};
    return [this, accumulate, tiles = LineTiles(split, kElementsPerTask, kElementsPerTask / 4)](const RunContext& run) {
      tiles.ForEach(run.threads, [&](const LineTiles::Tile& tile) { (this->*accumulate)(run, tile); });
    };
  }

  void Axes(AxisContext& ctx) const {
    const bool is_along = ctx.AxisOf(0) == NormalizeAxis(ctx.Preparing().Ints(1)[0], ctx.Input(0).rank());
    if (is_along && (reverse_ || ctx.Input(0).fact.outer != 1)) return;
    ctx.Keep(0);
    if (is_along) ctx.LookBack();
  }

 private:
  static constexpr int64_t kLanes = 8;

  // Every line is accumulated in order, however the lines are taken together.
  template <class T>
  void Accumulate(const RunContext& run, const LineTiles::Tile& tile) const {
    const simd::Lines& lines = tile.lines;
    const int64_t first = tile.offset + (reverse_ ? (lines.length - 1) * lines.stride : 0);
    const Walk walk = {lines.length, reverse_ ? -lines.stride : lines.stride, exclusive_};
    const T* const x = run.In<T>(0) + first;
    T* const y = run.Out<T>(0) + first;
    if (lines.width >= kLanes) {
      for (int64_t group = 0; group < lines.groups; ++group)
        BySlices(walk, x + group * lines.group_stride, y + group * lines.group_stride, lines.width);
      return;
    }
    for (int64_t j = 0; j < lines.width; ++j) {
      int64_t group = 0;
      const auto at = [&] { return group * lines.group_stride + j; };
      for (; group + 4 <= lines.groups; group += 4) InRegisters<4>(walk, x + at(), y + at(), lines.group_stride);
      for (; group < lines.groups; ++group) InRegisters<1>(walk, x + at(), y + at(), 0);
    }
  }

  struct Walk {
    int64_t length;
    int64_t step;
    bool exclusive;

    // Output i is the one before it combined with the input that lies this far before i.
    int64_t lag() const { return exclusive ? step : 0; }
  };

  template <class T>
  [[gnu::noinline]] static void CombineSlices(const T* __restrict a, const T* __restrict b, T* __restrict y,
                                              int64_t width) {
    // The fixed length lets the compiler vectorise this at -O2.
    int64_t i = 0;
    for (; i + kLanes <= width; i += kLanes) {
#pragma GCC unroll 8
      for (int64_t lane = 0; lane < kLanes; ++lane) y[i + lane] = Combine()(a[i + lane], b[i + lane]);
    }
    for (; i < width; ++i) y[i] = Combine()(a[i], b[i]);
  }

  // For neighbouring lines.
  template <class T>
  static void BySlices(const Walk& walk, const T* x, T* y, int64_t width) {
    for (int64_t i = 0; i < width; ++i) y[i] = walk.exclusive ? T{kIdentity} : x[i];
    WorkMeter meter;
    for (int64_t i = 1, at = walk.step; i < walk.length; ++i, at += walk.step) {
      CombineSlices(y + at - walk.step, x + at - walk.lag(), y + at, width);
      meter.Add(width);
    }
  }

  // For lines that lie `stride` apart. One alone would wait for each step.
  template <int kLines, class T>
  static void InRegisters(const Walk& walk, const T* x, T* y, int64_t stride) {
    std::array<T, kLines> totals;
#pragma GCC unroll 4
    for (int line = 0; line < kLines; ++line)
      y[line * stride] = totals[line] = walk.exclusive ? T{kIdentity} : x[line * stride];
    for (int64_t begin = 1, step = walk.step, lag = walk.lag(); begin < walk.length; begin += WorkMeter::kPeriod) {
      if (begin > 1) CheckInterrupt();
      const int64_t end = std::min(walk.length, begin + WorkMeter::kPeriod) * step;
      for (int64_t at = begin * step; at != end; at += step) {
#pragma GCC unroll 4
        for (int line = 0; line < kLines; ++line)
          y[line * stride + at] = totals[line] = Combine()(totals[line], x[line * stride + at - lag]);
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
