// ConvInteger and QLinearConv: the integer product of one group's filters and one image, which is unfolded a block of
// windows at a time. With constant weights a rewrite puts IntegerConv in their place.
#include <algorithm>
#include <bit>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/converted_input.h"
#include "operators/common/operands.h"
#include "operators/common/scalar.h"
#include "operators/cpu/simd/integer_epilogue.h"
#include "operators/nn/column_blocks.h"
#include "operators/nn/conv.h"
#include "operators/nn/window_axes.h"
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
        windows_(NumElements(shape_.output.spatial)),
        depth_(CheckedMul(shape_.group_inputs(), taps_)),
        blocks_(windows_, CheckedAdd(depth_, CheckedMul(shape_.group_outputs(), sizeof(int32_t))),
                shape_.window.IsPointwise() ? windows_ : kBlockWidth),
        product_{ctx.tuned(), shape_.group_outputs(), blocks_.width(), depth_},
        count_(NumElements({{shape_.input.batch, shape_.groups, blocks_.count()}})),
        tasks_(ctx, count_,
               {CheckedMul(depth_, product_.n), NumElements({{product_.m, product_.n, sizeof(int32_t)}}),
                product_.ScratchBytes()},
               product_.WorkersFor(count_, ctx.threads())) {
    if (ctx.HasInput(inputs.w_zero_point)) ctx.InputLike(inputs.w_zero_point, inputs.w);
    if (ctx.HasInput(inputs.x_zero_point)) {
      CheckScalar(ctx.InputName(inputs.x_zero_point), ctx.InputLike(inputs.x_zero_point, inputs.x).shape);
    }
  }

  const Image& output() const { return shape_.output; }

  void operator()(const RunContext& run, int32_t* sums) const {
    const auto* x_zero_point = run.In<uint8_t>(inputs_.x_zero_point);
    const bool is_whole = blocks_.count() == 1;
    tasks_.Run(run, [&](int64_t task, const BlockTasks::Memory& own, int threads) {
      const int64_t i = task / blocks_.count();
      const WindowAxis::Range block = blocks_[task % blocks_.count()];
      const uint8_t* x = run.In<uint8_t>(inputs_.x) + i * shape_.group_inputs() * plane_;
      if (!is_whole || !shape_.window.IsPointwise())
        x = Unfold(x, block, x_zero_point != nullptr ? *x_zero_point : 0, reinterpret_cast<uint8_t*>(own.operand));

      IntegerProduct product = product_;
      product.n = block.size();
      int32_t* const y = sums + i * product.m * windows_ + block.begin;
      int32_t* const result = is_whole ? y : reinterpret_cast<int32_t*>(own.result);
      product(Filters(run, i % shape_.groups), {x, x_is_signed_, x_zero_point, false}, result, own.scratch, threads);
      for (int64_t row = 0; !is_whole && row < product.m; ++row)
        std::copy_n(result + row * product.n, product.n, y + row * windows_);
    });
  }

 private:
  // As many bytes as the usual block of floats has.
  static constexpr int64_t kBlockWidth = ColumnBlocks::kUsualWidth * sizeof(float);

  // One group's planes as [channel, tap, window of the block].
  const uint8_t* Unfold(const uint8_t* x, WindowAxis::Range block, uint8_t padding, uint8_t* columns) const {
    const int64_t stride = shape_.window.axes.back().stride;
    const int64_t channels = shape_.group_inputs();
    if (shape_.window.ReadsPadding()) std::fill_n(columns, depth_ * block.size(), padding);
    shape_.window.ForEachRun(block, [&](const Window::Run& run) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const uint8_t* from = x + channel * plane_ + run.input;
        uint8_t* to = columns + (channel * taps_ + run.tap) * block.size() + run.output;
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
  int64_t windows_;
  int64_t depth_;
  ColumnBlocks blocks_;
  IntegerProduct product_;  // Of the widest block.
  int64_t count_;
  BlockTasks tasks_;
};

class ConvInteger final : public Operator {
 public:
  explicit ConvInteger(const Args& args) : args_(args, /*transposed=*/false) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const UnfoldedConv convolve(ctx, args_, {.x = 0, .x_zero_point = 2, .w = 1, .w_zero_point = 3});
    ctx.SetOutput(0, DType::kInt32, convolve.output().ToShape(Layout::kChannelsFirst));
    return [=](const RunContext& run) { convolve(run, run.Out<int32_t>(0)); };
  }

  void Axes(AxisContext& ctx) const {
    SlidesOverInput(ctx, args_.Resolve(ctx.Input(0).shape(), ctx.Input(1).shape(), Layout::kChannelsFirst).window);
  }

  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx, 1, Layout::kChannelsFirst); }
  double Cost(const CostContext& ctx) const { return args_.Cost(ctx, 1); }

 private:
  ConvArgs args_;
};

// Turns the sums into floats in place, with the arithmetic of simd::IntegerEpilogue.
void AddBias(const int32_t* bias, int32_t* sums, int64_t channels, int64_t pixels) {
  for (int64_t channel = 0; channel < channels; ++channel, sums += pixels) {
    const int32_t given = bias != nullptr ? bias[channel] : 0;
    const int32_t vast = std::abs(int64_t{given}) > simd::kMaxWholeOffset ? given : 0;
    for (int32_t& sum : std::span(sums, pixels)) {
      sum = std::bit_cast<int32_t>(static_cast<float>(scalar::Add()(sum, given - vast)) + static_cast<float>(vast));
    }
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
    const Requantizer requantize(DType::kFloat32, to, channels, pixels);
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

  void Axes(AxisContext& ctx) const {
    SlidesOverInput(ctx, args_.Resolve(ctx.Input(kX).shape(), ctx.Input(kW).shape(), Layout::kChannelsFirst).window);
  }

  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx, kW, Layout::kChannelsFirst); }
  double Cost(const CostContext& ctx) const { return args_.Cost(ctx, kW); }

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
  registry.Add<ConvInteger>("ConvInteger")
      .Inputs({"X", "W", "x_zero_point?", "w_zero_point?"})
      .Axes(RuleOf<ConvInteger>)
      .Types(Gives(DType::kInt32))
      .Sizes(SizeRuleOf<ConvInteger>)
      .Cost(CostRuleOf<ConvInteger>);
  registry.Add<QLinearConv>("QLinearConv")
      .Inputs({"X", "x_scale", "x_zero_point", "W", "w_scale", "w_zero_point", "y_scale", "y_zero_point", "B?"})
      .Axes(RuleOf<QLinearConv>)
      .Types(LikeInput(7))
      .Sizes(SizeRuleOf<QLinearConv>)
      .Cost(CostRuleOf<QLinearConv>);
}

}  // namespace caffe2_lite
