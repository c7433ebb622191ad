#include "operators/nn/pool.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/work_meter.h"
#include "operators/nn/tuned_pool.h"
#include "operators/nn/window_axes.h"

namespace caffe2_lite {
namespace {

using MaxTypes = FloatTypes::With<int8_t, uint8_t>;

// The outputs that pay for handing them to another thread.
int64_t GrainOf(const Window& window) { return GrainFor(8192, window.Count(&WindowAxis::kernel)); }

int64_t ToColumnMajor(const Window& window, int64_t position) {
  int64_t result = 0;
  for (auto axis = window.axes.rbegin(); axis != window.axes.rend(); position /= axis++->input) {
    result = result * axis->input + position % axis->input;
  }
  return result;
}

// The input positions in its plane that one output reads.
struct Taps {
  template <class Visit>
  void ForEach(WorkMeter& meter, const Visit& visit) const {
    for (const int64_t row : rows) {
      for (int64_t begin = 0; begin < count; begin += WorkMeter::kPeriod) {
        const int64_t end = std::min(count, begin + WorkMeter::kPeriod);
        for (int64_t i = begin; i < end; ++i) visit(row + first + i * step);
        meter.Add(end - begin);
      }
    }
  }

  int64_t plane;   // Where it begins in the input.
  int64_t output;  // The position in its plane.
  std::span<const int64_t> rows;
  int64_t first;
  int64_t count;
  int64_t step;
};

// Calls `visit(i, taps, meter)` for each of the first `size` outputs. Those of a line share the work of finding its
// rows.
template <class Visit>
void ForEachOutput(const Window& window, int64_t size, int threads, const Visit& visit) {
  const WindowAxis along = window.axes.back();
  Window across = window;
  across.axes.back() = {.input = along.input, .output = 1, .kernel = 1};
  const int64_t inputs = window.Count(&WindowAxis::input);
  const int64_t outputs = window.Count(&WindowAxis::output);
  ParallelForRanges(threads, size, GrainOf(window), [&](int64_t begin, int64_t end) {
    WorkMeter meter;
    std::vector<int64_t> rows;
    for (int64_t i = begin; i < end;) {
      const int64_t plane = i / outputs * inputs;
      int64_t output = i % outputs;
      rows.clear();
      across.ForEachInput(output / along.output, meter, [&](int64_t row, int64_t) { rows.push_back(row); });
      for (int64_t out = output % along.output; out < along.output && i < end; ++out, ++output, ++i) {
        const bool is_inside = along.Position(out, 0) >= 0 && along.Position(out, along.kernel - 1) < along.input;
        const WindowAxis::Range taps = is_inside ? WindowAxis::Range{0, along.kernel} : along.TapsInside(out);
        visit(i, Taps{plane, output, rows, along.Position(out, taps.begin), taps.size(), along.dilation}, meter);
      }
    }
  });
}

// The position of the first largest element, or of a NaN. It is -1 for a window that lies wholly in the padding.
template <class T>
int64_t FindMax(const T* x, const Taps& taps, WorkMeter& meter) {
  if (taps.rows.empty() || taps.count == 0) return -1;
  int64_t best = taps.rows[0] + taps.first;
  T largest = x[taps.plane + best];
  int64_t nan = -1;
  taps.ForEach(meter, [&](int64_t i) {
    const T value = x[taps.plane + i];
    best += (i - best) & -static_cast<int64_t>(value > largest);  // A branch would often be mispredicted.
    largest = std::max(largest, value);
    if (std::isnan(value)) nan = i;
  });
  return nan >= 0 ? nan : best;
}

template <class T, class Term = std::identity>
double SumWindow(const T* x, const Taps& taps, WorkMeter& meter, Term term = {}) {
  double sum = 0;
  taps.ForEach(meter, [&](int64_t i) { sum += term(x[taps.plane + i]); });
  return sum;
}

// Sets output 0.
Window SlideOverInput(PrepareContext& ctx, const PoolArgs& args) {
  Image image = Image::Of(ctx.Input(0).shape, Layout::kChannelsFirst);
  Window window = args.Slide(image.spatial);
  image.spatial = window.Dims(&WindowAxis::output);
  ctx.SetOutput(0, ctx.Input(0).dtype, image.ToShape(Layout::kChannelsFirst));
  return window;
}

class Pool final : public OperatorWith<PoolArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override;

  void Axes(AxisContext& ctx) const {
    // An index counts the elements of the samples before its own too.
    if (!ctx.HasOutput(1)) SlidesOverInput(ctx, args_.Slide(ShapeView(ctx.Input(0).shape()).subspan(2)));
  }

 private:
  // `index` may be null.
  template <class T>
  T Reduce(const Window& window, const T* x, const Taps& taps, int64_t* index, WorkMeter& meter) const {
    if (!args_.is_max()) return static_cast<T>(SumWindow(x, taps, meter) / args_.Divisor(window, taps.output));
    const int64_t best = FindMax(x, taps, meter);
    if (index != nullptr)
      *index = best < 0 ? best : taps.plane + (args_.column_major() ? ToColumnMajor(window, best) : best);
    using Limits = std::numeric_limits<T>;
    return best >= 0 ? x[taps.plane + best] : Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }
};

Kernel Pool::Prepare(PrepareContext& ctx) const {
  const TensorInfo& x = ctx.Input(0, args_.is_max() ? MaxTypes::kSet : FloatTypes::kSet);
  const Window window = SlideOverInput(ctx, args_);
  const Shape shape = ctx.Output(0).shape;
  ctx.SetOutput(1, DType::kInt64, shape);
  if (ctx.tuned() && FloatTypes::kSet.Contains(x.dtype) && !ctx.HasOutput(1) && ctx.Output(0).size() > 0) {
    if (Kernel kernel = PrepareWholePool(ctx, args_, window, Layout::kChannelsFirst)) return kernel;
    if (Kernel kernel = PrepareSeparablePool(ctx, args_, window, x.shape[0] * x.shape[1], 1)) return kernel;
  }
  return MaxTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
    return [this, window, size = NumElements(shape), has_indices = ctx.HasOutput(1)](const RunContext& run) {
      ForEachOutput(window, size, run.threads, [&](int64_t i, const Taps& taps, WorkMeter& meter) {
        run.Out<T>(0)[i] = Reduce(window, run.In<T>(0), taps, has_indices ? run.Out<int64_t>(1) + i : nullptr, meter);
      });
    };
  });
}

// The p-norm of each window.
class LpPool final : public OperatorWith<PoolArgs> {
 public:
  LpPool(const Args& args, bool is_global)
      : OperatorWith(args, PoolType{"", /*is_max=*/false, is_global}), p_(args.Float("p", 2)) {
    C2L_CHECK(p_ > 0, "p is ", p_, " but must be positive");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = ctx.Input(0, FloatTypes::kSet).dtype;
    const Window window = SlideOverInput(ctx, args_);
    return FloatTypes::Dispatch(dtype, [&]<class T>() -> Kernel {
      return [p = p_, window, size = ctx.Output(0).size()](const RunContext& run) {
        const auto power = [p](double x) { return p == 2 ? x * x : p == 1 ? std::abs(x) : std::pow(std::abs(x), p); };
        ForEachOutput(window, size, run.threads, [&](int64_t i, const Taps& taps, WorkMeter& meter) {
          const double sum = SumWindow(run.In<T>(0), taps, meter, power);
          run.Out<T>(0)[i] = static_cast<T>(p == 2 ? std::sqrt(sum) : p == 1 ? sum : std::pow(sum, 1 / p));
        });
      };
    });
  }

  void Axes(AxisContext& ctx) const { SlidesOverInput(ctx, args_.Slide(ShapeView(ctx.Input(0).shape()).subspan(2))); }

 private:
  double p_;
};

}  // namespace

PoolArgs::PoolArgs(const Args& args, PoolType type) : is_max_(type.is_max) {
  if (type.is_global) return;
  C2L_CHECK(!window_.emplace(args).kernel_shape().empty(), "the argument kernel_shape is required");
  ceil_mode_ = args.Bool("ceil_mode", false);
  column_major_ = is_max_ && args.Bool("storage_order", false);
  counts_padding_ = !is_max_ && args.Bool("count_include_pad", false);
}

Window PoolArgs::Slide(ShapeView input) const {
  if (window_) return window_->SlidePool(input, ceil_mode_);
  Window whole;
  for (const int64_t size : input) whole.axes.push_back({.input = size, .output = 1, .kernel = size});
  return whole;
}

double PoolArgs::Divisor(const Window& window, int64_t output) const {
  double cells = 1;
  for (auto axis = window.axes.rbegin(); axis != window.axes.rend(); output /= axis++->output) {
    const int64_t out = output % axis->output;
    cells *= static_cast<double>(counts_padding_ ? axis->PaddedTaps(out) : axis->TapsInside(out).size());
  }
  return cells;
}

void PoolArgs::Sizes(SizeContext& ctx, Layout layout) const {
  std::optional<Dims> x = ctx.ShapeOf(0);
  if (!x || x->size() < 3) return;
  const bool is_first = layout == Layout::kChannelsFirst;
  if (is_global()) std::fill_n(x->begin() + (is_first ? 2 : 1), x->size() - 2, 1);
  SetSlidShapes(ctx, *x, layout, is_first ? (*x)[1] : x->back(),
                [&](ShapeView spatial) { return Slide(spatial).Dims(&WindowAxis::output); });
}

void RegisterPool(Registry& registry) {
  const auto finish = [](Schema& schema) -> Schema& {
    return schema.WidensHalves()
        .Types([](const Node& node, size_t output) { return output == 0 ? node.input(0).dtype : DType::kInt64; })
        .Sizes([](SizeContext& ctx) { ArgsOf<PoolArgs>(ctx.node()).Sizes(ctx, Layout::kChannelsFirst); })
        // Before, a last window could begin in the padding.
        .NeedsOpset(22, [](const Node& node) { return ArgsOf<PoolArgs>(node).ceil_mode(); });
  };
  for (const PoolType& type : kPoolTypes) {
    Schema& schema = finish(registry.Add<Pool>(std::string(type.name), type))
                         .Axes(RuleOf<Pool>)
                         .ChannelsLast(StrCat("ChannelsLast", type.name));
    if (type.is_max && !type.is_global) {
      schema.Outputs({"Y", "Indices?"}).Selects([](const Node& node) { return node.outputs[1] == nullptr; });
    }
  }
  finish(registry.Add<LpPool>("LpPool", false)).Axes(RuleOf<LpPool>);
  finish(registry.Add<LpPool>("GlobalLpPool", true)).Axes(RuleOf<LpPool>);
}

}  // namespace caffe2_lite
