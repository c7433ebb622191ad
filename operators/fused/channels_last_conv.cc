#include <utility>

#include "caffe2_lite/operator/registry.h"
#include "operators/fused/conv_algorithms.h"

namespace caffe2_lite {
namespace {

// Conv with constant weights and a Tail, where X, Z and Y have their channels last.
class ChannelsLastConv final : public Operator {
 public:
  explicit ChannelsLastConv(const Args& args) : args_(args, /*transposed=*/false), tail_(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    ConvShape shape = args_.Resolve(ctx, Layout::kChannelsLast);
    const Tensor& w = ConstantWeights(ctx);
    const Shape output = shape.output.ToShape(Layout::kChannelsLast);
    if (ByteSize(DType::kFloat32, output) == 0) return tail_.Prepare(ctx, output, {});

    if (std::vector<WindowAxis>& axes = shape.window.axes; axes.size() == 1) axes.insert(axes.begin(), {1, 1, 1});
    const auto prepare = IsDepthwise(shape)    ? PrepareDepthwiseConv
                         : WinogradPays(shape) ? PrepareWinogradConv
                                               : PrepareIndirectConv;
    return tail_.Prepare(ctx, output, prepare(ctx, shape, w));
  }

 private:
  ConvArgs args_;
  Tail tail_;
};

}  // namespace

void RegisterChannelsLastConv(Registry& registry) {
  registry.Add<ChannelsLastConv>("ChannelsLastConv").Inputs({"X", "W", "B?", "Z?"}).WidensHalves().Internal();
}

}  // namespace caffe2_lite
