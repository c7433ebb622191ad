#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/widen.h"
#include "operators/common/converter.h"

namespace caffe2_lite {
namespace {

Kernel ConvertKernel(const Converter& convert, int64_t size) {
  return [=](const RunContext& run) { convert(run.In(0), run.Out(0), size, run.threads); };
}

Kernel PrepareCast(PrepareContext& ctx, DType to, Float8Rounding rounding) {
  const TensorInfo& x = ctx.Input(0);
  if (x.dtype == to) return ctx.AliasInput(x.shape);
  if (kHalfTypes.Contains(x.dtype) && to == DType::kFloat32 && ctx.Constant(0) != nullptr) {
    return ctx.SetOutputValue(WidenedConstant(ctx.cache(), *ctx.Constant(0)));
  }
  ctx.SetOutput(0, to, x.shape);
  return ConvertKernel(Converter(x.dtype, to, rounding), x.size());
}

Float8Rounding ReadRounding(const Args& args) {
  return {args.Bool("saturate", true),
          static_cast<Float8Rounding::Direction>(args.Choice("round_mode", {"up", "down", "nearest"}))};
}

class Cast final : public Operator {
 public:
  explicit Cast(const Args& args) : to_(DTypeFromNumber(args.Int("to"))), rounding_(ReadRounding(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override { return PrepareCast(ctx, to_, rounding_); }

 private:
  DType to_;
  Float8Rounding rounding_;
};

class CastLike final : public Operator {
 public:
  explicit CastLike(const Args& args) : rounding_(ReadRounding(args)) {
    args.Bool("may_stay_wide", false);  // It lets a rewrite spare the result's readers a rounding to halves.
  }

  Kernel Prepare(PrepareContext& ctx) const override { return PrepareCast(ctx, ctx.Input(1).dtype, rounding_); }

  static void Axes(AxisContext& ctx) {
    ctx.Keep(0);
    ctx.Ignore(1);
  }

 private:
  Float8Rounding rounding_;
};

// Casts float16 and bfloat16 to float32, and leaves any other type alone.
class Widen final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override { return PrepareCast(ctx, WidenedType(ctx.Input(0).dtype), {}); }
};

int BitsOf(DType dtype) {
  C2L_CHECK(dtype != DType::kString, "a string has no bit pattern");
  return ElementBits(dtype);
}

class BitCast final : public Operator {
 public:
  explicit BitCast(const Args& args) : to_(DTypeFromNumber(args.Int("to"))), bits_(BitsOf(to_)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    C2L_CHECK(BitsOf(x.dtype) == bits_, x.dtype, " has ", BitsOf(x.dtype), " bits but ", to_, " has ", bits_);
    ctx.SetOutput(0, to_, x.shape);
    // Among these types the spare bits differ, so they are made anew.
    if (bits_ <= 4 || to_ == DType::kBool) {
      return ConvertKernel(Converter(DType::kUInt8, to_ == DType::kFloat4E2M1 ? DType::kUInt4 : to_), x.size());
    }
    return [to = to_, size = x.size()](const RunContext& run) { CopyElements(to, run.In(0), run.Out(0), size); };
  }

 private:
  DType to_;
  int bits_;
};

void Converts(SizeContext& ctx) {
  ctx.SetShape(0, ctx.ShapeOf(0));
  ctx.SetElements(ctx.Elements(0));
}

}  // namespace

void RegisterCast(Registry& registry) {
  registry.Add<BitCast>("BitCast").Elementwise().Types(NamedBy("to")).NeedsOpset(26);
  registry.Add<Cast>("Cast")
      .Elementwise()
      .Types(NamedBy("to"))
      .Sizes(Converts)
      .KeepsZerosOf({0})
      .NeedsOpset(24, WithArgument("round_mode"))
      .Casts();
  registry.Add<CastLike>("CastLike")
      .Inputs({"X", "like"})
      .Axes(CastLike::Axes)
      .Types(LikeInput(1))
      .Sizes(Converts)
      .KeepsZerosOf({0})
      .NeedsOpset(24, WithArgument("round_mode"))
      .Casts();
  registry.Add<Widen>("WidenHalves")
      .Elementwise()
      .Types([](const Node& node, size_t /*output*/) { return WidenedType(node.input(0).dtype); })
      .KeepsZerosOf({0})
      .Casts();
  // What rounds a half that was kept in float32. Unlike a Cast, it is passed over by whatever can do without.
  registry.Add<Cast>("NarrowHalves").Elementwise().Internal().Types(NamedBy("to")).KeepsZerosOf({0});
  // The same where only preparing tells the type. It does nothing if that turns out to be no half.
  registry.Add<CastLike>("NarrowLike")
      .Inputs({"X", "like"})
      .Internal()
      .Axes(CastLike::Axes)
      .Types(LikeInput(1))
      .Sizes(ShapedLike(0))
      .KeepsZerosOf({0});
}

}  // namespace caffe2_lite
