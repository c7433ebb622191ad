// Comparisons, Boolean and bitwise operators, and Where.
#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "operators/common/scalar.h"
#include "operators/math/elementwise.h"

namespace caffe2_lite {
namespace {

struct Choose {
  template <class T>
  const T& operator()(bool condition, const T& x, const T& y) const {
    return condition ? x : y;  // NOLINT(bugprone-return-const-ref-from-parameter): both are elements of tensors.
  }
};

// The same on values, both of which are loaded. So the compiler needs no branch.
struct ChooseValue {
  template <class T>
  T operator()(uint8_t condition, T x, T y) const {
    return condition != 0 ? x : y;
  }
};

class Where final : public ElementOperator {
 public:
  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    ctx.Input(0, {DType::kBool});
    const DType dtype = ctx.InputLike(2, 1).dtype;
    ElementFunction function = DispatchByWidth(dtype, [&]<class T>() -> ElementFunction {
      if constexpr (std::is_integral_v<T>) {
        return ExactFunction<ChooseValue, T, bool, T, T>(ctx.tuned());
      } else {
        return {dtype, MapRow<Choose, T, bool, T, T>};
      }
    });
    function.output = dtype;
    return formula.Apply(std::move(function), inputs);
  }
};

// A right shift keeps the sign. A negative shift, like one by the width of the type or more, shifts every bit out.
class BitShift final : public ElementOperator {
 public:
  explicit BitShift(const Args& args)
      : select_(args.Choice("direction", {"LEFT", "RIGHT"}) == 0 ? SelectFrom<Types, Shift<true>, 2>
                                                                 : SelectFrom<Types, Shift<false>, 2>) {
    C2L_CHECK(args.Has("direction"), "the argument \"direction\" is required");
  }

  Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const override {
    return formula.Apply(select_(CommonInputType(ctx, Types::kSet), ctx.tuned()), inputs);
  }

 private:
  using Types = IntegerTypes;

  template <bool kLeft>
  struct Shift {
    template <class T>
    T operator()(T x, T by) const {
      constexpr unsigned kLastBit = 8 * sizeof(T) - 1;
      const bool is_too_far = scalar::Wrapping(by) > kLastBit;
      const auto distance = std::min<decltype(scalar::Wrapping(by))>(scalar::Wrapping(by), kLastBit);
      const auto shifted = kLeft ? static_cast<T>(scalar::Wrapping(x) << distance) : static_cast<T>(x >> distance);
      return is_too_far && (kLeft || std::is_unsigned_v<T>) ? T{0} : shifted;
    }
  };

  SelectFunction select_;
};

// PyTorch spells `expand` with Where(Equal(sizes, -1), 1, sizes).
Dim AreEqual(std::span<const Dim> x) {
  if (x[0].Is(x[1])) return 1;
  const auto differ = [](const Dim& a, const Dim& b) {
    return a.size() && (b.size() || (a.size() < 0 && b.is_symbolic()));
  };
  return differ(x[0], x[1]) || differ(x[1], x[0]) ? 0 : Dim();
}

Dim Chosen(std::span<const Dim> x) { return x[0].size() ? x[x[0].Is(1) ? 1 : 2] : Dim(); }

}  // namespace

void RegisterLogic(Registry& registry) {
  AddBinary<NumericTypes::With<bool, std::string>>(registry, "EQ", std::equal_to()).Sizes(OnSizes(AreEqual));
  AddBinary<NumericTypes::With<bool>>(registry, "LT", std::less());
  AddBinary<NumericTypes::With<bool>>(registry, "LE", std::less_equal());
  AddBinary<NumericTypes::With<bool>>(registry, "GT", std::greater());
  AddBinary<NumericTypes::With<bool>>(registry, "GE", std::greater_equal());

  using Bool = TypeList<bool>;
  AddBinary<Bool>(registry, "And", [](auto a, auto b) { return (a & b) != 0; });
  AddBinary<Bool>(registry, "Or", [](auto a, auto b) { return (a | b) != 0; });
  AddBinary<Bool>(registry, "Xor", std::not_equal_to());
  AddUnary<Bool>(registry, "Not", [](auto x) { return x == 0; });
  registry.Add<Where>("Where")
      .Inputs({"condition", "X", "Y"})
      .Outputs({"output"})
      .Elementwise()
      .Types([](const Node& node, size_t /*output*/) {
        return node.input(node.input(1).dtype != DType::kUndefined ? 1 : 2).dtype;
      })
      .MovesData()
      .Sizes(OnSizes(Chosen));

  AddBinary<IntegerTypes>(registry, "BitwiseAnd", std::bit_and());
  AddBinary<IntegerTypes>(registry, "BitwiseOr", std::bit_or());
  AddBinary<IntegerTypes>(registry, "BitwiseXor", std::bit_xor());
  AddUnary<IntegerTypes>(registry, "BitwiseNot", std::bit_not());
  registry.Add<BitShift>("BitShift")
      .Inputs({"X", "Y"})
      .Outputs({"Z"})
      .Elementwise()
      .Types(LikeAnyInput)
      .NeedsOpset(28, WithInputOf({DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64}));
}

}  // namespace caffe2_lite
