#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/tuned/span_walker.h"
#include "operators/nn/pool.h"
#include "operators/nn/tuned_pool.h"

namespace caffe2_lite {
namespace {

// A pool whose X and Y have their channels last.
class ChannelsLastPool final : public Operator {
 public:
  ChannelsLastPool(const Args& args, PoolType type) : args_(args, type) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const Image image = Image::Of(ctx.Input(0, {DType::kFloat32}).shape, Layout::kChannelsLast);
    const Window window = args_.Slide(image.spatial);
    const Image pooled = {image.batch, image.channels, window.Dims(&WindowAxis::output)};
    ctx.SetOutput(0, DType::kFloat32, pooled.ToShape(Layout::kChannelsLast));
    if (ctx.Output(0).size() == 0) return {};
    if (Kernel kernel = PrepareWholePool(ctx, args_, window, Layout::kChannelsLast)) return kernel;
    // Where windows overlap little, the second pass costs more than it saves.
    const WindowAxis& last = window.axes.back();
    if (last.stride == 1 && last.kernel >= 3 && window.Count(&WindowAxis::kernel) >= 3 * last.kernel) {
      if (Kernel kernel = PrepareSeparablePool(ctx, args_, window, image.batch, image.channels)) return kernel;
    }
    return [this, window, walk = SpanWalker(window, image.batch, image.channels)](const RunContext& run) {
      walk(run.In<float>(0), run.Out<float>(0), run.threads, [&](const simd::PixelSpan& span, int64_t pixel) {
        if (args_.is_max()) return simd::MaxPool(span);
        simd::SumPool(span, static_cast<float>(1 / args_.Divisor(window, pixel)));
      });
    };
  }

  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx, Layout::kChannelsLast); }

 private:
  PoolArgs args_;
};

}  // namespace

void RegisterChannelsLastPool(Registry& registry) {
  for (const PoolType& type : kPoolTypes) {
    registry.Add<ChannelsLastPool>(StrCat("ChannelsLast", type.name), type)
        .WidensHalves()
        .Internal()
        .Sizes(SizeRuleOf<ChannelsLastPool>);
  }
}

}  // namespace caffe2_lite
