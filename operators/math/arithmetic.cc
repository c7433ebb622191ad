// Add, Sub, Mul, Div, Min, Max, Sum, Mean, Mod and PRelu.
#include "operators/common/arithmetic.h"

#include <utility>
#include <vector>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "operators/common/scalar.h"
#include "operators/common/type_argument.h"
#include "operators/math/args.h"
#include "operators/math/elementwise.h"

namespace caffe2_lite {
namespace {

// Combines any number of inputs from left to right.
class Combine final : public Operator {
 public:
  explicit Combine(Arithmetic operation) : operation_(operation) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = CommonInputType(ctx, NumericTypes::kSet);
    if (ctx.num_inputs() == 1) return ctx.AliasInput(ctx.Input(0).shape);
    ctx.SetOutput(0, dtype, BroadcastInputShapes(ctx));
    ctx.AllowInPlace(0);
    ctx.AllowInPlace(1);

    const RowFn row = ArithmeticRow(operation_, dtype, ctx.tuned());
    std::vector<Broadcast> steps;
    for (int i = 1; i < ctx.num_inputs(); ++i) {
      steps.push_back({{i == 1 ? ctx.Input(0) : ctx.Output(0), ctx.Input(i)}, ctx.Output(0), row});
    }
    return [steps = std::move(steps)](const RunContext& run) {
      const void* so_far = run.In(0);
      for (int i = 0; i < std::ssize(steps); ++i) {
        steps[i]({so_far, run.In(i + 1)}, run.Out(0), run.threads);
        so_far = run.Out(0);
      }
    };
  }

 private:
  Arithmetic operation_;
};

class Mean final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = CommonInputType(ctx, FloatTypes::kSet);
    Kernel sum = Combine(Arithmetic::kAdd).Prepare(ctx);
    if (ctx.num_inputs() == 1) return sum;

    const Tensor count = FloatTypes::Dispatch(
        dtype, [&]<class T>() { return Tensor::FromValues<T>({}, {static_cast<T>(ctx.num_inputs())}); });
    const Broadcast divide({ctx.Output(0), InfoOf(count)}, ctx.Output(0),
                           ArithmeticRow(Arithmetic::kDiv, dtype, ctx.tuned()));
    return [=](const RunContext& run) {
      sum(run);
      divide({run.Out(0), count.raw_data()}, run.Out(0), run.threads);
    };
  }
};

class Mod final : public OperatorWith<ModArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    const DType dtype = CommonInputType(ctx, NumericTypes::kSet);
    const SelectFunction select =
        args_.truncates ? SelectFrom<NumericTypes, scalar::TruncatedMod, 2> : SelectFrom<NumericTypes, Floored, 2>;
    return PrepareBroadcast(ctx, dtype, select(dtype).row);
  }

 private:
  struct Floored {
    template <class T>
    T operator()(T a, T b) const {
      const T remainder = scalar::FlooredMod()(a, b);
      if constexpr (std::floating_point<T>) return std::copysign(remainder, b);  // Even a zero has the sign.
      return remainder;
    }
  };
};

class PRelu final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    C2L_CHECK(BroadcastsTo(ctx.Input(1).shape, ctx.Input(0).shape), "slope has shape ", ctx.Input(1).shape,
              " but must broadcast to X's ", ctx.Input(0).shape);
    return Combine(Arithmetic::kPRelu).Prepare(ctx);
  }
};

}  // namespace

void RegisterArithmetic(Registry& registry) {
  using enum Arithmetic;
  using Operands = std::span<const Dim>;
  const auto add_binary = [&](const char* type, Arithmetic operation, Dim (*on_sizes)(Operands)) -> Schema& {
    return registry.Add<Combine>(type, operation)
        .Inputs({"A", "B"})
        .Outputs({"C"})
        .Elementwise()
        .WidensHalves()
        .Types(LikeAnyInput)
        .Sizes(OnSizes(on_sizes))
        .JoinsChains();
  };
  add_binary("Add", kAdd, [](Operands x) { return x[0] + x[1]; }).Commutes();
  add_binary("Sub", kSub, [](Operands x) { return x[0] - x[1]; });
  add_binary("Mul", kMul, [](Operands x) { return x[0] * x[1]; }).KeepsZerosOf({0, 1}).Commutes();
  add_binary("Div", kDiv, [](Operands x) { return x[0] / x[1]; }).KeepsZerosOf({0});
  for (const auto& [type, operation] : {std::pair{"Sum", kAdd}, {"Min", kMin}, {"Max", kMax}}) {
    registry.Add<Combine>(type, operation)
        .Inputs({"X..."})
        .Elementwise()
        .WidensHalves()
        .Types(LikeAnyInput)
        .JoinsChains();
  }
  registry.Add<Mean>("Mean").Inputs({"X..."}).Elementwise().WidensHalves().Types(LikeAnyInput);
  registry.Add<Mod>("Mod")
      .Inputs({"A", "B"})
      .Outputs({"C"})
      .Elementwise()
      .WidensHalves()
      .Types(LikeAnyInput)
      .NeedsOpset(28, [](const Node& node) {
        return !ArgsOf<ModArgs>(node).truncates && kRealTypes.Contains(node.input(0).dtype);
      });
  registry.Add<PRelu>("PRelu").Inputs({"X", "slope"}).Elementwise().WidensHalves().Types(LikeAnyInput).JoinsChains();
}

}  // namespace caffe2_lite
