#include <memory>
#include <utility>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/transposer.h"
#include "operators/nn/window.h"

namespace caffe2_lite {
namespace {

// A Reshape that keeps the number of channels, where X and Y have theirs last but `shape` is for channels first. No
// element moves, unless the batch turns out to change.
class ChannelsLastReshape final : public Operator {
 public:
  explicit ChannelsLastReshape(const Args& args)
      : reshape_(Registry::Global().Find("Reshape")->Create({{"allowzero", args.Int("allowzero", 0)}})) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const Image x = Image::Of(ctx.Input(0, {DType::kFloat32}).shape, Layout::kChannelsLast);
    const TensorInfo first = {DType::kFloat32, x.ToShape(Layout::kChannelsFirst)};
    PrepareContext inner = ctx.WithInputs({{&first}, ctx.operand(1)});
    static_cast<const Operator&>(*reshape_).Prepare(inner);
    const Image y = Image::Of(inner.Output(0).shape, Layout::kChannelsFirst);
    const Shape shape = y.ToShape(Layout::kChannelsLast);
    if ((y.batch == x.batch && y.channels == x.channels) || first.size() == 0) return ctx.AliasInput(shape);

    ctx.SetOutput(0, DType::kFloat32, shape);
    const auto swap = [&](const Shape& from) { return Transposer(DType::kFloat32, from, Shape{0, 2, 1}, ctx.tuned()); };
    return [to_first = swap({x.batch, NumElements(x.spatial), x.channels}),
            to_last = swap({y.batch, y.channels, NumElements(y.spatial)}),
            scratch = ctx.ReserveScratch<float>(first.size())](const RunContext& run) {
      to_first(run.In(0), run.Scratch<float>(scratch), run.threads);
      to_last(run.Scratch<float>(scratch), run.Out(0), run.threads);
    };
  }

  static void Sizes(SizeContext& ctx) {
    const std::optional<int64_t> rank = ctx.Input(1).SizeAlong(0, 1);
    if (!rank || *rank < 3 || *rank > kMaxInferredLength) return;
    Dims shape(*rank);
    shape.back() = ctx.Input(0).dim(-1);
    ctx.SetShape(0, std::move(shape));
  }

 private:
  std::unique_ptr<OperatorBase> reshape_;
};

}  // namespace

void RegisterChannelsLastReshape(Registry& registry) {
  registry.Add<ChannelsLastReshape>("ChannelsLastReshape")
      .Inputs({"X", "shape"})
      .ReadsValues({1})
      .WidensHalves()
      .Internal()
      .Sizes(ChannelsLastReshape::Sizes);
}

}  // namespace caffe2_lite
