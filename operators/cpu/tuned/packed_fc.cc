#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/nn/matmul.h"

namespace caffe2_lite {
namespace {

// FC or FCTransposed with constant weights, which are packed once, and a LayerEpilogue.
class PackedFC final : public OperatorWith<FusedFcArgs> {
 public:
  explicit PackedFC(const Args& args) : OperatorWith(args), epilogue_(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const FcShape shape(ctx, args_.axis, args_.transposed);
    const auto packed = GemmWeights(ctx, ConstantWeights(ctx), {shape.n, shape.k}, FcWeightOrder(args_.transposed));
    return epilogue_.Prepare(
        ctx, shape.output,
        [packed, b = (*packed)[0], m = shape.m](const RunContext& run, const auto& epilogue, float* y) {
          const bool backwards = run.iteration % 2 != 0;
          simd::Multiply({{run.In<float>(0), m, b.rows}, b, y, b.cols, epilogue, backwards}, run.threads);
        });
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, args_.ResultDims(ctx, 1)); }

 private:
  LayerEpilogue epilogue_;
};

}  // namespace

void RegisterPackedFC(Registry& registry) {
  registry.Add<PackedFC>("PackedFC")
      .Inputs({"X", "W", "B?", "Z?"})
      .WidensHalves()
      .Internal()
      .Types(LikeAnyInput)
      .Sizes(LayerEpilogue::Sizes(SizeRuleOf<PackedFC>))
      .HasEpilogue();
}

}  // namespace caffe2_lite
