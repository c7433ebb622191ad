#include "caffe2_lite/operator/registry.h"
#include "operators/fused/conv_algorithms.h"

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

    const auto prepare = transposed_           ? PrepareTransposedConv
                         : IsDepthwise(shape)  ? PrepareDepthwiseConv
                         : WinogradPays(shape) ? PrepareWinogradConv
                                               : PrepareIndirectConv;
    return tail_.Prepare(ctx, output, prepare(ctx, shape, w));
  }

 private:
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
