#include <algorithm>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/simd/int16_points.h"
#include "operators/cpu/simd/winograd_product.h"
#include "operators/cpu/tuned/conv_algorithms.h"
#include "operators/cpu/tuned/indirect_conv.h"
#include "operators/cpu/tuned/sliding_conv.h"
#include "operators/cpu/tuned/winograd_tiles.h"

namespace caffe2_lite {
namespace {

// In none of these rules does the batch play a part, so an image's result does not depend on how many come with it.

// A smaller image cannot pay for reading transformed weights.
constexpr int64_t kMinWinogradPixels = 100;

// Fewer channels cannot pay for the transforms, nor can tiles that lie mostly outside the image.
bool SuitsWinograd(const ConvShape& shape) {
  constexpr int64_t kMinChannels = 16;
  constexpr int64_t kMinPixelsInATile = 6;
  const auto suits = [](const WindowAxis& axis) { return axis.kernel == 3 && axis.stride == 1; };
  return shape.groups == 1 && shape.window.axes.size() == 2 && std::ranges::all_of(shape.window.axes, suits) &&
         shape.input.channels >= kMinChannels &&
         shape.window.Count(&WindowAxis::output) >= kMinPixelsInATile * WinogradTiles(shape).per_image();
}

// In stacks of layers on one thread it is 1.8 times as fast as the direct product on 7x7 pixels of 512 channels.
// Against transformed weights it is 1.2 times as fast on 10x10 of 256, level on 14x14 in a quarter of the memory, and
// slower beyond.
bool SmallWinogradPays(const ConvShape& shape) {
  constexpr int64_t kMaxGroups = 4;
  constexpr int64_t kPixelsThatCostAGroup = 27;
  constexpr int64_t kMinKernels = 256 * 256;
  const int64_t pixels = shape.window.Count(&WindowAxis::output);
  const int64_t groups = CeilDiv(WinogradTiles(shape).per_image(), simd::winograd::kGroupTiles);
  if (pixels < kMinWinogradPixels) return pixels >= kPixelsThatCostAGroup * groups;
  return groups <= kMaxGroups && shape.input.channels * shape.output.channels >= kMinKernels &&
         simd::winograd::MultipliesWholeRows();
}

// Rounding the points and scaling the sums take a share that grows as the channels get fewer. On a Zen 3 int16 is no
// faster than float32 on 32 by 32 or 40 by 40, and up to 10% faster on 48 by 48 or 32 by 64.
bool Int16WinogradPays(const PrepareContext& ctx, const ConvShape& shape) {
  constexpr int64_t kMinChannels = 32;
  const int64_t inputs = shape.input.channels;
  const int64_t outputs = shape.output.channels;
  return ctx.precision() == Precision::kFast && simd::winograd::MultipliesInt16() &&
         std::min(inputs, outputs) >= kMinChannels && inputs + outputs >= 3 * kMinChannels;
}

// These two give nothing if the shape or the weights do not suit. Weights that only int16 does not suit stay float32.

LayerEpilogue::Product PrepareWinograd(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  if (!SuitsWinograd(shape)) return {};
  const bool is_large = shape.window.Count(&WindowAxis::output) >= kMinWinogradPixels;
  if (Int16WinogradPays(ctx, shape)) {
    // On 7x7 pixels F(4, 3) is as fast as F(4x4, 3x3), and reads half as many weights.
    if (LayerEpilogue::Product product = is_large ? PrepareInt16WinogradConv(ctx, shape, w)
                                                  : PrepareLineWinogradConv(ctx, shape, w, Precision::kFast))
      return product;
  }
  if (SmallWinogradPays(shape)) return PrepareSmallWinogradConv(ctx, shape, w);
  return is_large ? PrepareWinogradConv(ctx, shape, w) : nullptr;
}

LayerEpilogue::Product PrepareLineWinograd(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) {
  if (Int16WinogradPays(ctx, shape)) {
    if (LayerEpilogue::Product product = PrepareLineWinogradConv(ctx, shape, w, Precision::kFast)) return product;
  }
  return PrepareLineWinogradConv(ctx, shape, w, Precision::kExact);
}

// Conv or ConvTranspose with constant weights and a LayerEpilogue, where X, Z and Y have their channels last.
class ChannelsLastConv final : public Operator {
 public:
  ChannelsLastConv(const Args& args, bool transposed) : args_(args, transposed), epilogue_(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const ConvShape shape = args_.Resolve(ctx, Layout::kChannelsLast);
    const Tensor& w = ConstantWeights(ctx);
    const Shape output = shape.output.ToShape(Layout::kChannelsLast);
    if (ByteSize(DType::kFloat32, output) == 0) return epilogue_.Prepare(ctx, output, {});

    return epilogue_.Prepare(ctx, output, ChooseAlgorithm(ctx, shape, w));
  }

  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx, 1, Layout::kChannelsLast); }

 private:
  LayerEpilogue::Product ChooseAlgorithm(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) const {
    if (args_.is_transposed()) {
      if (LayerEpilogue::Product product = PrepareSubpixelConv(ctx, shape, w)) return product;
      return PreparePatchConv(ctx, shape, w);
    }
    if (shape.groups > 1 && SlidingConv::Suits(shape.group_inputs(), shape.group_outputs()))
      return SlidingConv(ctx, shape, w);
    for (const auto prepare : {PrepareWinograd, PrepareLineWinograd, PrepareNarrowConv}) {
      if (LayerEpilogue::Product product = prepare(ctx, shape, w)) return product;
    }
    return IndirectConv(ctx, shape, w);
  }

  ConvArgs args_;
  LayerEpilogue epilogue_;
};

}  // namespace

void RegisterChannelsLastConv(Registry& registry) {
  for (const bool transposed : {false, true}) {
    registry.Add<ChannelsLastConv>(transposed ? "ChannelsLastConvTranspose" : "ChannelsLastConv", transposed)
        .Inputs({"X", "W", "B?", "Z?"})
        .WidensHalves()
        .Internal()
        .Types(LikeAnyInput)
        .Sizes(LayerEpilogue::Sizes(SizeRuleOf<ChannelsLastConv>))
        .HasEpilogue();
  }
}

}  // namespace caffe2_lite
