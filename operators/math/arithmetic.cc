// Add, Sub, Mul, Div, Min, Max, Sum, Mean, Mod and PRelu.
#include "operators/common/arithmetic.h"

#include <span>
#include <utility>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "operators/common/division.h"
#include "operators/common/type_argument.h"
#include "operators/math/args.h"
#include "operators/math/elementwise.h"

namespace caffe2_lite {
namespace {

// Combines any number of inputs from left to right.
class Combine : public ElementOperator {
 public:
  explicit Combine(Arithmetic operation) : operation_(operation) {}

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    const ElementFunction combine =
        ArithmeticFunction(operation_, CommonInputType(ctx, NumericTypes::kSet), ctx.tuned());
    Term so_far = inputs[0];
    for (const Term input : inputs.subspan(1)) so_far = formula.Apply(combine, {so_far, input});
    return so_far;
  }

 private:
  Arithmetic operation_;
};

class Mean final : public Combine {
 public:
  Mean() : Combine(Arithmetic::kAdd) {}

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    const DType dtype = CommonInputType(ctx, FloatTypes::kSet);
    const Term sum = Combine::Build(ctx, inputs, formula);
    if (inputs.size() == 1) return sum;
    const RowFn divide = ArithmeticRow(Arithmetic::kDiv, dtype, ctx.tuned());
    return FloatTypes::Dispatch(dtype, [&]<class T>() {
      const auto by_count = [divide, count = static_cast<T>(inputs.size())](const Row& row) {
        divide({{row.in[0], &count}, {1, 0}, row.out, row.count});
      };
      return formula.Apply({dtype, by_count, ElementFunction::kVectorStep}, {sum});
    });
  }
};

class Mod final : public ElementOperator {
 public:
  explicit Mod(const Args& args)
      : select_(ModArgs(args).truncates ? SelectFrom<NumericTypes, division::TruncatedMod, 2>
                                        : SelectFrom<NumericTypes, division::FlooredMod, 2>) {}

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    ElementFunction function = select_(CommonInputType(ctx, NumericTypes::kSet), ctx.tuned());
    function.cost = ElementFunction::kScalarStep;
    return formula.Apply(std::move(function), inputs);
  }

 private:
  SelectFunction select_;
};

class PRelu final : public Combine {
 public:
  PRelu() : Combine(Arithmetic::kPRelu) {}

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    C2L_CHECK(BroadcastsTo(ctx.Input(1).shape, ctx.Input(0).shape), "slope has shape ", ctx.Input(1).shape,
              " but must broadcast to X's ", ctx.Input(0).shape);
    return Combine::Build(ctx, inputs, formula);
  }

  bool BroadcastsFreely() const override { return false; }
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
        return !ModArgs(node.args).truncates && kRealTypes.Contains(node.input(0).dtype);
      });
  registry.Add<PRelu>("PRelu").Inputs({"X", "slope"}).Elementwise().WidensHalves().Types(LikeAnyInput).JoinsChains();
}

}  // namespace caffe2_lite
