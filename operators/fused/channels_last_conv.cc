#include "caffe2_lite/operator/registry.h"
#include "operators/fused/conv_algorithms.h"
#include "operators/fused/indirect_conv.h"
#include "operators/fused/sliding_conv.h"

namespace caffe2_lite {
namespace {

// Conv or ConvTranspose with constant weights and a Tail, where X, Z and Y have their channels last.
class ChannelsLastConv final : public Operator {
 public:
  ChannelsLastConv(const Args& args, bool transposed) : args_(args, transposed), tail_(args), transposed_(transposed) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const ConvShape shape = args_.Resolve(ctx, Layout::kChannelsLast);
    const Tensor& w = ConstantWeights(ctx);
    const Shape output = shape.output.ToShape(Layout::kChannelsLast);
    if (ByteSize(DType::kFloat32, output) == 0) return tail_.Prepare(ctx, output, {});

    return tail_.Prepare(ctx, output, ChooseAlgorithm(ctx, shape, w));
  }

 private:
  Tail::Product ChooseAlgorithm(PrepareContext& ctx, const ConvShape& shape, const Tensor& w) const {
    if (transposed_) return PrepareTransposedConv(ctx, shape, w);
    if (WinogradPays(shape)) return PrepareWinogradConv(ctx, shape, w);
    if (shape.groups > 1 && SlidingConv::Suits(shape.group_inputs(), shape.group_outputs()))
      return SlidingConv(ctx, shape, w);
    return IndirectConv(ctx, shape, w);
  }

  ConvArgs args_;
  Tail tail_;
  bool transposed_;
};

}  // namespace

void RegisterChannelsLastConv(Registry& registry) {
  for (const bool transposed : {false, true}) {
    registry.Add<ChannelsLastConv>(transposed ? "ChannelsLastConvTranspose" : "ChannelsLastConv", transposed)
        .Inputs({"X", "W", "B?", "Z?"})
        .WidensHalves()
        .Internal();
  }
}

}  // namespace caffe2_lite
