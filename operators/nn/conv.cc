// Convolution and its transpose with channels first: matrix products on one group of one image, which is
// unfolded a block of windows at a time.
#include "operators/nn/conv.h"

#include <algorithm>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"
#include "operators/nn/block_products.h"
#include "operators/nn/planar_conv.h"
#include "operators/nn/product.h"
#include "operators/nn/window_axes.h"

namespace caffe2_lite {
namespace {

using Range = WindowAxis::Range;

// One group's planes, and the unfolded form [channel, tap, window] of some of their windows.
struct Unfolding {
  Unfolding(const Window& slid, int64_t planes)
      : window(slid),
        channels(planes),
        taps(window.Count(&WindowAxis::kernel)),
        inputs(window.Count(&WindowAxis::input)),
        outputs(window.Count(&WindowAxis::output)),
        rows(CheckedMul(channels, taps)) {}

  // Calls `link(plane element, unfolded element, count)` on the first indices of each run of pairs, which lie a stride
  // apart in the plane. Threads take whole planes.
  template <class Link>
  void ForEachRun(Range block, int threads, const Link& link) const {
    const int64_t width = block.size();
    ParallelForRanges(threads, channels, GrainFor(kElementsPerTask, taps * width), [&](int64_t begin, int64_t end) {
      window.ForEachRun(block, [&](const Window::Run& run) {
        for (int64_t channel = begin; channel < end; ++channel)
          link(channel * inputs + run.input, (channel * taps + run.tap) * width + run.output, run.count);
      });
    });
  }

  template <class T>
  void Unfold(const T* x, Range block, T* columns, int threads) const {
    if (window.ReadsPadding()) std::fill_n(columns, rows * block.size(), 0);
    ForEachRun(block, threads, [=, stride = window.axes.back().stride](int64_t from, int64_t to, int64_t count) {
      if (stride == 1) return void(std::copy_n(x + from, count, columns + to));
      for (int64_t i = 0; i < count; ++i) columns[to + i] = x[from + i * stride];
    });
  }

  template <class T>
  void AddFolded(const T* columns, Range block, T* y, int threads) const {
    ForEachRun(block, threads, [=, stride = window.axes.back().stride](int64_t to, int64_t from, int64_t count) {
      for (int64_t i = 0; i < count; ++i) y[to + i * stride] += columns[from + i];
    });
  }

  Window window;
  int64_t channels;
  int64_t taps;
  int64_t inputs;
  int64_t outputs;
  int64_t rows;
};

template <class T>
Kernel PrepareConv(PrepareContext& ctx, const ConvShape& shape) {
  const Unfolding u(shape.window, shape.group_inputs());
  const int64_t filters = shape.group_outputs();
  const BlockProducts<T> products(ctx, {DTypeOf<T>(), ctx.tuned(), filters, u.outputs, u.rows},
                                  shape.input.batch * shape.groups, {.prefers_whole = shape.window.IsPointwise()});
  const bool is_unfolded = shape.window.IsPointwise() && products.blocks().count() == 1;
  return [=](const RunContext& run) {
    products.ForEach(run, [&](int64_t i, const auto& block) {
      const T* const x = run.In<T>(0) + i * u.channels * u.inputs;
      if (!is_unfolded) u.Unfold(x, block.columns, block.right, block.threads);
      const int64_t first_filter = i % shape.groups * filters;
      block.MultiplyInto(run.In<T>(1) + first_filter * u.rows, is_unfolded ? x : block.right,
                         run.In(2) != nullptr ? run.In<T>(2) + first_filter : nullptr,
                         run.Out<T>(0) + i * filters * u.outputs);
    });
  };
}

// Swaps the last two axes of [count, rows, columns].
template <class T>
void TransposeEach(const T* from, int64_t count, int64_t rows, int64_t columns, T* to, int threads) {
  ParallelForRanges(threads, count * columns, GrainFor(kElementsPerTask, rows), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const T* const column = from + line / columns * rows * columns + line % columns;
      for (int64_t i = 0; i < rows; ++i) to[line * rows + i] = column[i * columns];
    }
  });
}

// The patches of neighbouring blocks overlap, so those of one group of one image are added in order.
template <class T>
Kernel PrepareConvTranspose(PrepareContext& ctx, const ConvShape& shape) {
  const Unfolding u(shape.window, shape.group_outputs());
  const int64_t depth = shape.group_inputs();
  const int64_t planes = shape.output.batch * shape.output.channels;
  const BlockProducts<T> products(ctx, {DTypeOf<T>(), ctx.tuned(), u.rows, u.outputs, depth},
                                  shape.input.batch * shape.groups, {.is_in_order = true});
  const size_t weights_at = ctx.ReserveScratch<T>(ctx.Input(1).size());
  return [=](const RunContext& run) {
    T* const weights = run.Scratch<T>(weights_at);
    TransposeEach(run.In<T>(1), shape.groups, depth, u.rows, weights, run.threads);
    ParallelForRanges(run.threads, planes, GrainFor(kElementsPerTask, u.inputs), [&](int64_t begin, int64_t end) {
      WorkMeter meter;
      for (int64_t plane = begin; plane < end; ++plane) {
        T* const y = run.Out<T>(0) + plane * u.inputs;
        const T bias = run.In(2) != nullptr ? run.In<T>(2)[plane % shape.output.channels] : 0;
        meter.InPieces(u.inputs, [&](int64_t first, int64_t last) { std::fill(y + first, y + last, bias); });
      }
    });
    products.ForEach(run, [&](int64_t i, const auto& block) {
      const T* const x = run.In<T>(0) + i * depth * u.outputs + block.columns.begin;
      const int64_t width = block.columns.size();
      for (int64_t row = 0; row < depth; ++row) std::copy_n(x + row * u.outputs, width, block.right + row * width);
      block.Multiply(weights + i % shape.groups * u.rows * depth, block.right, block.result);
      u.AddFolded(block.result, block.columns, run.Out<T>(0) + i * u.channels * u.inputs, block.threads);
    });
  };
}

class Conv final : public OperatorWith<ConvArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = ctx.Input(0, FloatTypes::kSet).dtype;
    const ConvShape shape = args_.Resolve(ctx, Layout::kChannelsFirst);
    ctx.SetOutput(0, dtype, shape.output.ToShape(Layout::kChannelsFirst));
    if (ctx.Output(0).size() == 0) return {};
    if (ctx.tuned() && dtype == DType::kFloat32) {
      if (Kernel planar = PreparePlanarConv(ctx, shape, args_.is_transposed())) return planar;
    }
    return FloatTypes::Dispatch(dtype, [&]<class T>() {
      return args_.is_transposed() ? PrepareConvTranspose<T>(ctx, shape) : PrepareConv<T>(ctx, shape);
    });
  }

  void Axes(AxisContext& ctx) const {
    SlidesOverInput(ctx, args_.Resolve(ctx.Input(0).shape(), ctx.Input(1).shape(), Layout::kChannelsFirst).window,
                    args_.is_transposed());
  }

  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx, 1, Layout::kChannelsFirst); }
  double Cost(const CostContext& ctx) const { return args_.Cost(ctx, 1); }
};

}  // namespace

ConvArgs::ConvArgs(const Args& args, bool transposed)
    : window_(args), groups_(args.Int("group", 1)), transposed_(transposed) {
  C2L_CHECK(groups_ >= 1, "group is ", groups_, " but must be positive");
  if (transposed) {
    output_padding_ = args.Ints("output_padding");
    output_shape_ = args.Ints("output_shape");
  }
}

ConvShape ConvArgs::Resolve(const PrepareContext& ctx, Layout layout) const {
  ConvShape shape = Resolve(ctx.Input(0).shape, ctx.InputLike(1, 0).shape, layout);
  const Shape bias = {shape.output.channels};
  C2L_CHECK(!ctx.HasInput(2) || ctx.InputLike(2, 0).shape == bias, "B must have shape ", bias);
  return shape;
}

ConvShape ConvArgs::Resolve(ShapeView x_shape, ShapeView w, Layout layout) const {
  const Image x = Image::Of(x_shape, layout);
  C2L_CHECK(w.size() == x_shape.size(), "X has rank ", x_shape.size(), " but W has rank ", w.size());
  C2L_CHECK(w[0] % groups_ == 0, "W's ", w[0], " channels do not divide into group=", groups_);
  const int64_t needed = transposed_ ? w[0] : CheckedMul(w[1], groups_);
  C2L_CHECK(x.channels == needed, "X has ", x.channels, " channels but W with group=", groups_, " needs ", needed);
  const int64_t channels = transposed_ ? CheckedMul(w[1], groups_) : w[0];

  const ShapeView kernel = w.subspan(2);
  if (!transposed_) {
    const Window window = window_.Slide(x.spatial, kernel);
    return {x, {x.batch, channels, window.Dims(&WindowAxis::output)}, groups_, window};
  }
  // Some exporters list the batch and the channels too.
  const ShapeView size = ShapeView(output_shape_).subspan(output_shape_.size() == w.size() ? 2 : 0);
  const Window window = window_.Unslide(x.spatial, kernel, output_padding_, size);
  return {x, {x.batch, channels, window.Dims(&WindowAxis::input)}, groups_, window};
}

void ConvArgs::Sizes(SizeContext& ctx, int w, Layout layout) const {
  const Fact& weights = ctx.Input(w);
  const std::optional<int> rank = weights.rank ? weights.rank : ctx.Input(0).rank;
  if (!rank) return;
  ctx.SetRank(0, rank);
  const std::optional<Shape> fixed = SizesIn(weights.shape().value_or(Dims(1)));
  const Dim channels = transposed_ ? weights.dim(1) * groups_ : weights.dim(0);
  SetSlidShapes(ctx, ctx.ShapeOf(0).value_or(Dims(*rank)), layout, channels, [&](ShapeView spatial) {
    if (!fixed) return Shape();
    const Image x = {1, transposed_ ? (*fixed)[0] : CheckedMul((*fixed)[1], groups_), {spatial.begin(), spatial.end()}};
    return Resolve(x.ToShape(layout), *fixed, layout).output.spatial;
  });
}

double ConvArgs::Cost(const CostContext& ctx, int w) const {
  return CostContext::Count(transposed_ ? ctx.Input(0) : ctx.Output()) *
         CostContext::Count(ShapeView(ctx.Input(w)).subspan(1));
}

void RegisterConv(Registry& registry) {
  const auto add = [&](const char* type, bool transposed) -> Schema& {
    return registry.Add<Conv>(type, transposed)
        .Inputs({"X", "W", "B?"})
        .WidensHalves()
        .Types(LikeAnyInput)
        .Sizes(SizeRuleOf<Conv>)
        .Axes(RuleOf<Conv>)
        .Cost(CostRuleOf<Conv>);
  };
  add("Conv", false).ChannelsLast("ChannelsLastConv");
  add("ConvTranspose", true).ChannelsLast("ChannelsLastConvTranspose");
}

}  // namespace caffe2_lite
