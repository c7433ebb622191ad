#include <span>

#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/widen.h"
#include "operators/common/conversion.h"
#include "operators/common/converter.h"
#include "operators/common/formula.h"

namespace caffe2_lite {
namespace {

Term BuildCast(const PrepareContext& ctx, Term x, DType to, Float8Rounding rounding, Formula& formula) {
  const DType from = ctx.Input(0).dtype;
  return from == to ? x : formula.Apply(Conversion(from, to, ctx.tuned(), rounding), {x});
}

Kernel PrepareCast(PrepareContext& ctx, DType to, Float8Rounding rounding) {
  const TensorInfo& x = ctx.Input(0);
  if (kHalfTypes.Contains(x.dtype) && to == DType::kFloat32 && ctx.Constant(0) != nullptr) {
    return ctx.SetOutputValue(WidenedConstant(ctx.cache(), *ctx.Constant(0)));
  }
  Formula formula(ctx);
  return formula.Finish(BuildCast(ctx, 0, to, rounding, formula));
}

Float8Rounding ReadRounding(const Args& args) {
  return {args.Bool("saturate", true),
          static_cast<Float8Rounding::Direction>(args.Choice("round_mode", {"up", "down", "nearest"}))};
}

class Cast final : public ElementOperator {
 public:
  explicit Cast(const Args& args) : to_(DTypeFromNumber(args.Int("to"))), rounding_(ReadRounding(args)) {}

  Kernel Prepare(PrepareContext& ctx) const override { return PrepareCast(ctx, to_, rounding_); }

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    return BuildCast(ctx, inputs[0], to_, rounding_, formula);
  }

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
class Widen final : public ElementOperator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override { return PrepareCast(ctx, WidenedType(ctx.Input(0).dtype), {}); }

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    return BuildCast(ctx, inputs[0], WidenedType(ctx.Input(0).dtype), {}, formula);
  }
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
      return [convert = Converter(DType::kUInt8, to_ == DType::kFloat4E2M1 ? DType::kUInt4 : to_),
              size = x.size()](const RunContext& run) { convert(run.In(0), run.Out(0), size, run.threads); };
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
