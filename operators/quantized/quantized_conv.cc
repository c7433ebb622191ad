// ConvInteger and QLinearConv: the integer product of one group's filters and one image, unfolded.
// With constant weights a rewrite puts IntegerConv in their place.
#include <algorithm>

#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/converted_input.h"
#include "operators/common/operands.h"
#include "operators/common/scalar.h"
#include "operators/nn/conv.h"
#include "operators/quantized/integer_product.h"
#include "operators/quantized/quantizer.h"

namespace caffe2_lite {
namespace {

// Whether a parameter of W has an element for each output channel, rather than one for all.
bool IsPerChannel(const PrepareContext& ctx, int input, int64_t channels) {
  if (!ctx.HasInput(input) || ctx.Input(input).size() == 1) return false;
  const Shape& shape = ctx.Input(input).shape;
  C2L_CHECK(shape == Shape{channels}, ctx.InputName(input), " has shape ", shape, " but must be a scalar or ",
            Shape{channels});
  return true;
}

// The convolution of X and W, each less its zero point, prepared for one set of shapes.
class UnfoldedConv {
 public:
  // The indices of the operator's inputs.
  struct Inputs {
    int x;
    int x_zero_point;
    int w;
    int w_zero_point;
  };

  UnfoldedConv(PrepareContext& ctx, const ConvArgs& args, Inputs inputs)
      : inputs_(inputs),
        shape_(args.Resolve(ctx.Input(inputs.x, kByteTypes).shape, ctx.Input(inputs.w, kByteTypes).shape,
                            Layout::kChannelsFirst)),
        x_is_signed_(ctx.Input(inputs.x).dtype == DType::kInt8),
        w_is_signed_(ctx.Input(inputs.w).dtype == DType::kInt8),
        per_channel_(IsPerChannel(ctx, inputs.w_zero_point, shape_.output.channels)),
        plane_(NumElements(shape_.input.spatial)),
        taps_(shape_.window.Count(&WindowAxis::kernel)),
        product_{ctx.tuned(), shape_.group_outputs(), NumElements(shape_.output.spatial),
                 shape_.group_inputs() * taps_},
        count_(CheckedMul(shape_.input.batch, shape_.groups)),
        workers_(product_.WorkersFor(count_, ctx.threads())),
        columns_size_(shape_.window.IsPointwise() ? 0 : CheckedMul(product_.k, product_.n)),
        columns_at_(ctx.ReserveScratch<uint8_t>(CheckedMul(workers_, columns_size_))),
        scratch_at_(ctx.ReserveScratch<std::byte>(CheckedMul(workers_, product_.ScratchBytes()))) {
    if (ctx.HasInput(inputs.w_zero_point)) ctx.InputLike(inputs.w_zero_point, inputs.w);
    if (ctx.HasInput(inputs.x_zero_point)) {
      CheckScalar(ctx.InputName(inputs.x_zero_point), ctx.InputLike(inputs.x_zero_point, inputs.x).shape);
    }
  }

  const Image& output() const { return shape_.output; }

  void operator()(const RunContext& run, int32_t* sums) const {
    const int threads = workers_ > 1 ? 1 : run.threads;
    const auto* x_zero_point = run.In<uint8_t>(inputs_.x_zero_point);
    // What stands for padding is never written again.
    std::fill_n(run.Scratch<uint8_t>(columns_at_), workers_ * columns_size_,
                x_zero_point != nullptr ? *x_zero_point : 0);
    ParallelFor(workers_, count_, [&](int64_t i, int worker) {
      const uint8_t* x = run.In<uint8_t>(inputs_.x) + i * shape_.group_inputs() * plane_;
      if (columns_size_ > 0) x = Unfold(x, run.Scratch<uint8_t>(columns_at_) + worker * columns_size_);
      product_(Filters(run, i % shape_.groups), {x, x_is_signed_, x_zero_point, false},
               sums + i * product_.m * product_.n,
               run.Scratch<std::byte>(scratch_at_) + worker * product_.ScratchBytes(), threads);
    });
  }

 private:
  // One group's planes as [channel, tap, output pixel].
  const uint8_t* Unfold(const uint8_t* x, uint8_t* columns) const {
    const int64_t stride = shape_.window.axes.back().stride;
    const int64_t channels = shape_.group_inputs();
    shape_.window.ForEachRun([&](const Window::Run& run) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const uint8_t* from = x + channel * plane_ + run.input;
        uint8_t* to = columns + (channel * taps_ + run.tap) * product_.n + run.output;
        if (stride == 1) {
          std::copy_n(from, run.count, to);
        } else {
          for (int64_t i = 0, count = run.count; i < count; ++i) to[i] = from[i * stride];
        }
      }
    });
    return columns;
  }

  ByteMatrix Filters(const RunContext& run, int64_t group) const {
    return {run.In<uint8_t>(inputs_.w) + group * product_.m * product_.k, w_is_signed_,
            run.In<uint8_t>(inputs_.w_zero_point) + (per_channel_ ? group * product_.m : 0), per_channel_};
  }

  Inputs inputs_;
  ConvShape shape_;
  bool x_is_signed_;
  bool w_is_signed_;
  bool per_channel_;
  int64_t plane_;
  int64_t taps_;
  IntegerProduct product_;
  int64_t count_;
  int workers_;
  int64_t columns_size_;
  size_t columns_at_;
  size_t scratch_at_;
};

class ConvInteger final : public Operator {
 public:
  explicit ConvInteger(const Args& args) : args_(args, /*transposed=*/false) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const UnfoldedConv convolve(ctx, args_, {.x = 0, .x_zero_point = 2, .w = 1, .w_zero_point = 3});
    ctx.SetOutput(0, DType::kInt32, convolve.output().ToShape(Layout::kChannelsFirst));
    return [=](const RunContext& run) { convolve(run, run.Out<int32_t>(0)); };
  }

 private:
  ConvArgs args_;
};

void AddBias(const int32_t* bias, int32_t* sums, int64_t channels, int64_t pixels) {
  for (int64_t channel = 0; bias != nullptr && channel < channels; ++channel, sums += pixels) {
    std::for_each_n(sums, pixels, [shift = bias[channel]](int32_t& sum) { sum = scalar::Add()(sum, shift); });
  }
}

class QLinearConv final : public Operator {
 public:
  explicit QLinearConv(const Args& args) : args_(args, /*transposed=*/false) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const UnfoldedConv convolve(ctx, args_, {kX, kXZeroPoint, kW, kWZeroPoint});
    const int64_t channels = convolve.output().channels;
    const int64_t pixels = NumElements(convolve.output().spatial);
    CheckParameters(ctx, channels);
    const DType to = ctx.Input(kYZeroPoint, kByteTypes).dtype;
    ctx.SetOutput(0, to, convolve.output().ToShape(Layout::kChannelsFirst));

    const bool per_channel = IsPerChannel(ctx, kWScale, channels);
    const ConvertedInput<float> y_zero_point(ctx, kYZeroPoint);
    const Requantizer requantize(DType::kInt32, to, channels, pixels);
    const size_t sums_at = ctx.ReserveScratch<int32_t>(ctx.Output(0).size());
    return [=](const RunContext& run) {
      convolve(run, run.Scratch<int32_t>(sums_at));
      const Requantizer::Parameters parameters = {{run.In<float>(kWScale), per_channel},
                                                  {run.In<float>(kXScale), false},
                                                  *run.In<float>(kYScale),
                                                  *y_zero_point.Load(run)};
      for (int64_t image = 0; image < convolve.output().batch; ++image) {
        int32_t* const sums = run.Scratch<int32_t>(sums_at) + image * channels * pixels;
        AddBias(run.In<int32_t>(kBias), sums, channels, pixels);
        requantize(sums, parameters, run.Out<uint8_t>(0) + image * channels * pixels, run.threads);
      }
    };
  }

 private:
  enum Input : uint8_t { kX, kXScale, kXZeroPoint, kW, kWScale, kWZeroPoint, kYScale, kYZeroPoint, kBias };

  static void CheckParameters(const PrepareContext& ctx, int64_t channels) {
    for (const int scale : {kXScale, kWScale, kYScale}) ctx.Input(scale, {DType::kFloat32});
    for (const int scalar : {kXScale, kYScale, kYZeroPoint})
      CheckScalar(ctx.InputName(scalar), ctx.Input(scalar).shape);
    C2L_CHECK(!ctx.HasInput(kBias) || ctx.Input(kBias, {DType::kInt32}).shape == Shape{channels}, "B must have shape ",
              Shape{channels});
  }

  ConvArgs args_;
};

}  // namespace

void RegisterQuantizedConv(Registry& registry) {
  registry.Add<ConvInteger>("ConvInteger").Inputs({"X", "W", "x_zero_point?", "w_zero_point?"});
  registry.Add<QLinearConv>("QLinearConv")
      .Inputs({"X", "x_scale", "x_zero_point", "W", "w_scale", "w_zero_point", "y_scale", "y_zero_point", "B?"});
}

}  // namespace caffe2_lite
