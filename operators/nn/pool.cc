#include "operators/nn/pool.h"

#include <cmath>
#include <functional>
#include <limits>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/work_meter.h"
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

// The position of the first largest element, or of a NaN. It is -1 for a window that lies wholly in the padding.
template <class T>
int64_t FindMax(const Window& window, const T* plane, int64_t output, WorkMeter& meter) {
  const int64_t step = window.axes.back().dilation;
  int64_t best = -1;
  window.ForEachInput(output, meter, [&](int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count * step; i += step) {
      if (best < 0 || plane[i] > plane[best] || std::isnan(plane[i])) best = i;
    }
  });
  return best;
}

template <class T, class Term = std::identity>
double SumWindow(const Window& window, const T* plane, int64_t output, WorkMeter& meter, Term term = {}) {
  const int64_t step = window.axes.back().dilation;
  double sum = 0;
  window.ForEachInput(output, meter, [&](int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) sum += term(plane[first + i * step]);
  });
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
  // One output of the plane that begins at `x[plane]`. `index` may be null.
  template <class T>
  T Reduce(const Window& window, const T* x, int64_t plane, int64_t output, int64_t* index, WorkMeter& meter) const {
    if (!args_.is_max())
      return static_cast<T>(SumWindow(window, x + plane, output, meter) / args_.Divisor(window, output));
    const int64_t best = FindMax(window, x + plane, output, meter);
    if (index != nullptr)
      *index = best < 0 ? best : plane + (args_.column_major() ? ToColumnMajor(window, best) : best);
    using Limits = std::numeric_limits<T>;
    return best >= 0 ? x[plane + best] : Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }
};

Kernel Pool::Prepare(PrepareContext& ctx) const {
  const TensorInfo& x = ctx.Input(0, args_.is_max() ? MaxTypes::kSet : FloatTypes::kSet);
  const Window window = SlideOverInput(ctx, args_);
  const Shape shape = ctx.Output(0).shape;
  ctx.SetOutput(1, DType::kInt64, shape);
  return MaxTypes::Dispatch(x.dtype, [&]<class T>() -> Kernel {
    return [this, window, size = NumElements(shape), inputs = window.Count(&WindowAxis::input),
            outputs = window.Count(&WindowAxis::output), has_indices = ctx.HasOutput(1)](const RunContext& run) {
      ParallelForRanges(run.threads, size, GrainOf(window), [&](int64_t begin, int64_t end) {
        WorkMeter meter;
        for (int64_t i = begin; i < end; ++i) {
          run.Out<T>(0)[i] = Reduce(window, run.In<T>(0), i / outputs * inputs, i % outputs,
                                    has_indices ? run.Out<int64_t>(1) + i : nullptr, meter);
        }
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
      return [p = p_, window, size = ctx.Output(0).size(), inputs = window.Count(&WindowAxis::input),
              outputs = window.Count(&WindowAxis::output)](const RunContext& run) {
        const auto power = [p](double x) { return p == 2 ? x * x : std::pow(std::abs(x), p); };
        ParallelForRanges(run.threads, size, GrainOf(window), [&](int64_t begin, int64_t end) {
          WorkMeter meter;
          for (int64_t i = begin; i < end; ++i) {
            const double sum = SumWindow(window, run.In<T>(0) + i / outputs * inputs, i % outputs, meter, power);
            run.Out<T>(0)[i] = static_cast<T>(std::pow(sum, 1 / p));
          }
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
