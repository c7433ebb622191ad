// Convolution and its transpose with channels first: a matrix product on one group of one image, unfolded.
#include "operators/nn/conv.h"

#include <algorithm>

#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/nn/product.h"

namespace caffe2_lite {
namespace {

// One group's planes, and their unfolded form [channel, tap, window output].
struct Unfolding {
  Unfolding(const Window& slid, int64_t planes)
      : window(slid),
        channels(planes),
        taps(window.Count(&WindowAxis::kernel)),
        inputs(window.Count(&WindowAxis::input)),
        outputs(window.Count(&WindowAxis::output)) {}

  int64_t size() const { return NumElements({{channels, taps, outputs}}); }

  // Calls `link(plane element, unfolded element)` on the indices of each pair. Threads take whole planes.
  template <class Link>
  void ForEachPair(int threads, const Link& link) const {
    const int64_t stride = window.axes.back().stride;
    ParallelFor(threads, channels, [&](int64_t channel, int) {
      window.ForEachRun([&](const Window::Run& run) {
        const int64_t plane = channel * inputs + run.input;
        const int64_t unfolded = (channel * taps + run.tap) * outputs + run.output;
        for (int64_t i = 0; i < run.count; ++i) link(plane + i * stride, unfolded + i);
      });
    });
  }

  Window window;
  int64_t channels;
  int64_t taps;
  int64_t inputs;
  int64_t outputs;
};

template <class T>
void AddBias(const T* bias, T* y, int64_t planes, int64_t channels, int64_t pixels) {
  if (bias == nullptr) return;
  for (int64_t plane = 0; plane < planes; ++plane, y += pixels) {
    std::for_each_n(y, pixels, [shift = bias[plane % channels]](T& value) { value += shift; });
  }
}

template <class T>
Kernel PrepareConv(PrepareContext& ctx, const ConvShape& shape) {
  const Unfolding u(shape.window, shape.group_inputs());
  const Product product = {DTypeOf<T>(), ctx.tuned(), shape.group_outputs(), u.outputs, u.channels * u.taps};
  const bool unfolds = !shape.window.IsPointwise();
  const size_t columns_at = ctx.ReserveScratch<T>(unfolds ? u.size() : 0);
  const size_t scratch = ctx.ReserveScratch<std::byte>(product.ScratchBytes());
  return [=](const RunContext& run) {
    T* const columns = run.Scratch<T>(columns_at);
    if (unfolds) std::fill_n(columns, u.size(), 0);  // What stands for padding is never written again.
    for (int64_t i = 0; i < shape.input.batch * shape.groups; ++i) {
      const T* x = run.In<T>(0) + i * u.channels * u.inputs;
      if (unfolds) u.ForEachPair(run.threads, [=](int64_t from, int64_t to) { columns[to] = x[from]; });
      product(run.In<T>(1) + i % shape.groups * product.m * product.k, unfolds ? columns : x,
              run.Out<T>(0) + i * product.m * product.n, run.Scratch<std::byte>(scratch), run.threads);
    }
    AddBias(run.In<T>(2), run.Out<T>(0), shape.output.batch * shape.output.channels, shape.output.channels, u.outputs);
  };
}

template <class T>
Kernel PrepareConvTranspose(PrepareContext& ctx, const ConvShape& shape) {
  const Unfolding u(shape.window, shape.group_outputs());
  const Product product = {DTypeOf<T>(), ctx.tuned(), u.channels * u.taps, u.outputs, shape.group_inputs(), true};
  const size_t columns_at = ctx.ReserveScratch<T>(u.size());
  const size_t scratch = ctx.ReserveScratch<std::byte>(product.ScratchBytes());
  return [=](const RunContext& run) {
    T* const columns = run.Scratch<T>(columns_at);
    for (int64_t i = 0; i < shape.input.batch * shape.groups; ++i) {
      product(run.In<T>(1) + i % shape.groups * product.k * product.m, run.In<T>(0) + i * product.k * product.n,
              columns, run.Scratch<std::byte>(scratch), run.threads);
      T* y = run.Out<T>(0) + i * u.channels * u.inputs;
      std::fill_n(y, u.channels * u.inputs, 0);
      u.ForEachPair(run.threads, [=](int64_t to, int64_t from) { y[to] += columns[from]; });
    }
    AddBias(run.In<T>(2), run.Out<T>(0), shape.output.batch * shape.output.channels, shape.output.channels, u.inputs);
  };
}

class Conv final : public Operator {
 public:
  Conv(const Args& args, bool transposed) : args_(args, transposed), transposed_(transposed) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = ctx.Input(0, FloatTypes::kSet).dtype;
    const ConvShape shape = args_.Resolve(ctx, Layout::kChannelsFirst);
    ctx.SetOutput(0, dtype, shape.output.ToShape(Layout::kChannelsFirst));
    if (ctx.Output(0).size() == 0) return {};
    return FloatTypes::Dispatch(dtype, [&]<class T>() {
      return transposed_ ? PrepareConvTranspose<T>(ctx, shape) : PrepareConv<T>(ctx, shape);
    });
  }

 private:
  ConvArgs args_;
  bool transposed_;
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

void RegisterConv(Registry& registry) {
  registry.Add<Conv>("Conv", false).Inputs({"X", "W", "B?"}).WidensHalves();
  registry.Add<Conv>("ConvTranspose", true).Inputs({"X", "W", "B?"}).WidensHalves();
}

}  // namespace caffe2_lite
