#include "caffe2_lite/operator/registry.h"
#include "operators/common/converter.h"

namespace caffe2_lite {
namespace {

Kernel PrepareCast(PrepareContext& ctx, DType to) {
  const TensorInfo& x = ctx.Input(0);
  if (x.dtype == to) return ctx.AliasInput(x.shape);
  ctx.SetOutput(0, to, x.shape);
  return [convert = Converter(x.dtype, to), size = x.size()](const RunContext& run) {
    convert(run.In(0), run.Out(0), size, run.threads);
  };
}

// These say how to make a float8. Converter refuses those types, so they are valid and have no effect.
void CheckFloat8Arguments(const Args& args) {
  args.Bool("saturate", true);
  args.Choice("round_mode", {"up", "down", "nearest"});
}

class Cast final : public Operator {
 public:
  explicit Cast(const Args& args) : to_(DTypeFromNumber(args.Int("to"))) { CheckFloat8Arguments(args); }

  Kernel Prepare(PrepareContext& ctx) const override { return PrepareCast(ctx, to_); }

 private:
  DType to_;
};

class CastLike final : public Operator {
 public:
  explicit CastLike(const Args& args) { CheckFloat8Arguments(args); }

  Kernel Prepare(PrepareContext& ctx) const override { return PrepareCast(ctx, ctx.Input(1).dtype); }
};

}  // namespace

void RegisterCast(Registry& registry) {
  registry.Add<Cast>("Cast").Elementwise();
  registry.Add<CastLike>("CastLike").Inputs({"X", "like"});
}

}  // namespace caffe2_lite
