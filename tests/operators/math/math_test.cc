#include <numbers>

#include "tests/operators/literals.h"

namespace caffe2_lite {
namespace {

using testing::HasSubstr;

TEST(ArithmeticTest, Broadcasts) {
  const OpInputs inputs = {Floats({2, 1}, {6, 12}), List<float>({1, 2, 3})};
  EXPECT_THAT(RunOp("Add", inputs), TensorEq(Floats({2, 3}, {7, 8, 9, 13, 14, 15})));
  EXPECT_THAT(RunOp("Sub", inputs), TensorEq(Floats({2, 3}, {5, 4, 3, 11, 10, 9})));
  EXPECT_THAT(RunOp("Mul", inputs), TensorEq(Floats({2, 3}, {6, 12, 18, 12, 24, 36})));
  EXPECT_THAT(RunOp("Div", inputs), TensorEq(Floats({2, 3}, {6, 3, 2, 12, 6, 4})));
  EXPECT_THAT(RunOp("Add", {Halves({1, 2048}), Halves({0.5})}), TensorEq(Halves({1.5, 2048})));
}

TEST(ArithmeticTest, RefusesOperandsThatDisagree) {
  EXPECT_THAT(Refusal("Add", {Iota({2}), Iota({3})}), HasSubstr("shapes [2] and [3] do not broadcast"));
  EXPECT_THAT(Refusal("Add", {Iota({1}), List({1})}), HasSubstr("B is int64 but must be float32 like A"));
  EXPECT_THAT(Refusal("Add", {List<bool>({true}), List<bool>({true})}), HasSubstr("A is bool"));
}

TEST(ArithmeticTest, IntegersWrap) {
  EXPECT_THAT(RunOp("Add", {Int(kMax64), Int(1)}), TensorEq(Int(kMin64)));
  EXPECT_THAT(RunOp("Sub", {List<uint8_t>({1}), List<uint8_t>({2})}), TensorEq(List<uint8_t>({255})));
  EXPECT_THAT(RunOp("Mul", {List<uint16_t>({65535}), List<uint16_t>({65535})}), TensorEq(List<uint16_t>({1})));
  EXPECT_THAT(RunOp("Negative", {List({kMin64, 3})}), TensorEq(List({kMin64, -3})));
  EXPECT_THAT(RunOp("Abs", {List<int8_t>({-128, -3, 4})}), TensorEq(List<int8_t>({-128, 3, 4})));
}

TEST(ArithmeticTest, IntegerDivisionTruncatesAndNeverTraps) {
  const OpInputs inputs = {List({7, -7, 7, -7, kMin64}), List({2, 2, -2, -2, -1})};
  EXPECT_THAT(RunOp("Div", inputs), TensorEq(List({3, -3, -3, 3, kMin64})));
  EXPECT_THAT(RunOp("Mod", inputs), TensorEq(List({1, 1, -1, -1, 0})));
  EXPECT_THAT(RunOp("Mod", inputs, {{"fmod", 1}}), TensorEq(List({1, -1, 1, -1, 0})));
  EXPECT_THAT(RunOp("Mod", {Float(-5.5), Float(2)}, {{"fmod", 1}}), TensorEq(Float(-1.5)));
  EXPECT_THAT(RunOp("Div", {List<uint8_t>({7}), List<uint8_t>({255})}), TensorEq(List<uint8_t>({0})));
  for (const char* type : {"Div", "Mod"}) EXPECT_THAT(Refusal(type, {Int(1), Int(0)}), HasSubstr("division by zero"));
}

TEST(ArithmeticTest, CombinesAnyNumberOfInputs) {
  const OpInputs inputs = {Float(3), Float(0), List<float>({-3, 6, kNaN})};
  EXPECT_THAT(RunOp("Sum", inputs), TensorNear(List<float>({0, 9, kNaN})));
  EXPECT_THAT(RunOp("Mean", inputs), TensorNear(List<float>({0, 3, kNaN})));
  EXPECT_THAT(RunOp("Min", inputs), TensorNear(List<float>({-3, 0, kNaN})));
  EXPECT_THAT(RunOp("Max", inputs), TensorNear(List<float>({3, 6, kNaN})));
  EXPECT_THAT(RunOp("Max", {Float(kNaN), Float(1)}), TensorNear(Float(kNaN)));
  EXPECT_THAT(RunOp("Mean", {Iota({3})}), TensorEq(Iota({3})));
}

TEST(ArithmeticTest, IsRightInPlace) {
  const Net net = {.name = "net",
                   .ops = {{"Negative", {"x"}, {"a"}},
                           {"Sub", {"x", "a"}, {"b"}},
                           {"Abs", {"x"}, {"c"}},
                           {"Mean", {"x", "b", "c", "b"}, {"y"}}},
                   .outputs = {"y"}};
  const TensorMap feeds = {{"x", List<float>({-2, 4})}};
  EXPECT_THAT(CompiledNet(net, feeds).Run(feeds)[0], TensorEq(List<float>({-2, 6})));
}

TEST(ArithmeticTest, PReluStretchesOnlyTheSlope) {
  EXPECT_THAT(RunOp("PRelu", {Floats({2, 2}, {-2, 2, -4, -8}), Floats({2, 1}, {0.5, 0.25})}),
              TensorEq(Floats({2, 2}, {-1, 2, -1, -2})));
  EXPECT_THAT(Refusal("PRelu", {Iota({1}), Iota({2})}), HasSubstr("must broadcast to X's [1]"));
}

TEST(PowTest, KeepsTheTypeOfTheBase) {
  EXPECT_THAT(RunOp("Pow", {List<float>({-3, -2, 4, -1}), List<float>({2, 3, 0.5, 0.5})}),
              TensorNear(List<float>({9, -8, 2, kNaN})));
  EXPECT_THAT(RunOp("Pow", {Float(2), List<int8_t>({-1, 4})}), TensorEq(List<float>({0.5, 16})));
  EXPECT_THAT(RunOp("Pow", {List({10, 10}), List<float>({0.5, 30})}), TensorEq(List({3, kMax64})));
}

TEST(PowTest, IntegersAreExact) {
  EXPECT_THAT(RunOp("Pow", {List({3, 2, 0, -1, 1, 2}), List({39, 64, 0, -3, -5, -1})}),
              TensorEq(List({4052555153018976267, 0, 1, -1, 1, 0})));
  EXPECT_THAT(Refusal("Pow", {Int(0), Int(-1)}), HasSubstr("division by zero"));
}

TEST(LogicTest, ComparisonsWithNaNAreFalse) {
  const OpInputs inputs = {List<float>({1, 2, 3, kNaN}), Float(2)};
  EXPECT_THAT(RunOp("EQ", inputs), TensorEq(List<bool>({false, true, false, false})));
  EXPECT_THAT(RunOp("LT", inputs), TensorEq(List<bool>({true, false, false, false})));
  EXPECT_THAT(RunOp("LE", inputs), TensorEq(List<bool>({true, true, false, false})));
  EXPECT_THAT(RunOp("GT", inputs), TensorEq(List<bool>({false, false, true, false})));
  EXPECT_THAT(RunOp("GE", inputs), TensorEq(List<bool>({false, true, true, false})));
  EXPECT_THAT(RunOp("EQ", {List<std::string>({"a", "b"}), List<std::string>({"b"})}),
              TensorEq(List<bool>({false, true})));
  EXPECT_THAT(RunOp("LT", {Halves({1, 3}), Halves({2})}), TensorEq(List<bool>({true, false})));
}

TEST(LogicTest, TruthTables) {
  const OpInputs inputs = {Bools({2, 1}, {false, true}), List<bool>({false, true})};
  EXPECT_THAT(RunOp("And", inputs), TensorEq(Bools({2, 2}, {false, false, false, true})));
  EXPECT_THAT(RunOp("Or", inputs), TensorEq(Bools({2, 2}, {false, true, true, true})));
  EXPECT_THAT(RunOp("Xor", inputs), TensorEq(Bools({2, 2}, {false, true, true, false})));
  EXPECT_THAT(RunOp("Not", {inputs[1]}), TensorEq(List<bool>({true, false})));
}

TEST(LogicTest, WhereBroadcastsAllThree) {
  const Tensor condition = List<bool>({true, false});
  EXPECT_THAT(RunOp("Where", {condition, Int64s({2, 1}, {1, 2}), Int(9)}), TensorEq(Int64s({2, 2}, {1, 9, 2, 9})));
  EXPECT_THAT(RunOp("Where", {condition, List<std::string>({"yes"}), List<std::string>({"no"})}),
              TensorEq(List<std::string>({"yes", "no"})));
  EXPECT_THAT(Refusal("Where", {Int(1), Int(1), Int(1)}), HasSubstr("condition is int64 but must be bool"));
}

TEST(UnaryTest, Rounding) {
  const Tensor x = List<float>({-1.5, 0.5, 2.5, 2.6});
  EXPECT_THAT(RunOp("Floor", {x}), TensorEq(List<float>({-2, 0, 2, 2})));
  EXPECT_THAT(RunOp("Ceil", {x}), TensorEq(List<float>({-1, 1, 3, 3})));
  EXPECT_THAT(RunOp("Round", {x}), TensorEq(List<float>({-2, 0, 2, 3})));
}

TEST(UnaryTest, Functions) {
  constexpr float kPi = std::numbers::pi_v<float>;
  EXPECT_THAT(RunOp("Sqrt", {List<float>({9, -1})}), TensorNear(List<float>({3, kNaN})));
  EXPECT_THAT(RunOp("Log", {List<double>({std::numbers::e, 0})}), TensorNear(List<double>({1, -kInf})));
  EXPECT_THAT(RunOp("Reciprocal", {List<float>({4, 0})}), TensorEq(List<float>({0.25, kInf})));
  EXPECT_THAT(RunOp("Sin", {Float(kPi / 6)}), TensorNear(Float(0.5)));
  EXPECT_THAT(RunOp("Cos", {Float(kPi / 3)}), TensorNear(Float(0.5)));
  EXPECT_THAT(RunOp("Sign", {List<float>({-3, 0, 5, kNaN})}), TensorNear(List<float>({-1, 0, 1, kNaN})));
  EXPECT_THAT(RunOp("Sign", {List<uint32_t>({0, 4000000000})}), TensorEq(List<uint32_t>({0, 1})));
}

TEST(UnaryTest, Classifies) {
  const Tensor x = List<float>({-kInf, 1, kNaN, kInf});
  EXPECT_THAT(RunOp("IsNaN", {x}), TensorEq(List<bool>({false, false, true, false})));
  EXPECT_THAT(RunOp("IsInf", {x}), TensorEq(List<bool>({true, false, false, true})));
  EXPECT_THAT(RunOp("IsInf", {x}, {{"detect_negative", 0}}), TensorEq(List<bool>({false, false, false, true})));
  EXPECT_THAT(RunOp("IsInf", {x}, {{"detect_positive", 0}}), TensorEq(List<bool>({true, false, false, false})));
}

TEST(ReduceTest, EachOperatorOnTwoElementsAndOnNone) {
  struct Case {
    const char* type;
    float of_two;
    float of_none;
  };
  for (const auto& [type, of_two, of_none] : {Case{"ReduceSum", 1, 0},
                                              {"ReduceMean", 0.5, kNaN},
                                              {"ReduceProd", -12, 1},
                                              {"ReduceMax", 4, -kInf},
                                              {"ReduceMin", -3, kInf},
                                              {"ReduceL1", 7, 0},
                                              {"ReduceL2", 5, 0},
                                              {"ReduceSumSquare", 25, 0},
                                              {"ReduceLogSum", 0, -kInf},
                                              {"ReduceLogSumExp", 4.0009115, -kInf}}) {
    SCOPED_TRACE(type);
    EXPECT_THAT(RunOp(type, {List<float>({-3, 4})}), TensorNear(List<float>({of_two})));
    EXPECT_THAT(RunOp(type, {Floats({2, 2}, {-3, 4, 4, -3}), List({0})}), TensorNear(Floats({1, 2}, {of_two, of_two})));
    EXPECT_THAT(RunOp(type, {Iota({0})}), TensorNear(List<float>({of_none})));
  }
}

TEST(ReduceTest, Axes) {
  const Tensor x = Iota({2, 3});
  EXPECT_THAT(RunOp("ReduceSum", {x, List({-1})}, {{"keepdims", 0}}), TensorEq(List<float>({3, 12})));
  EXPECT_THAT(RunOp("ReduceSum", {x, List({})}, {{"keepdims", 0}}), TensorEq(Float(15)));
  EXPECT_THAT(RunOp("ReduceSumSquare", {x}, {{"noop_with_empty_axes", 1}}),
              TensorEq(Floats({2, 3}, {0, 1, 4, 9, 16, 25})));
  EXPECT_THAT(Refusal("ReduceSum", {x, List({2})}), HasSubstr("axis 2 is out of range"));
  EXPECT_THAT(Refusal("ReduceSum", {x, List({1, -1})}), HasSubstr("name axis 1 twice"));
}

TEST(ReduceTest, ExtremeValues) {
  EXPECT_THAT(RunOp("ReduceSum", {List<float>({1e8, 1, -1e8})}), TensorEq(List<float>({1})));
  EXPECT_THAT(RunOp("ReduceSum", {List({kMax64 - 2, 1})}), TensorEq(List({kMax64 - 1})));
  EXPECT_THAT(RunOp("ReduceMean", {List<int32_t>({2000000000, 2000000003})}), TensorEq(List<int32_t>({2000000001})));
  EXPECT_THAT(RunOp("ReduceLogSumExp", {Floats({3, 2}, {1000, 1000, -kInf, -kInf, kInf, kInf}), List({1})}),
              TensorNear(Floats({3, 1}, {1000.6931, -kInf, kInf})));
  EXPECT_THAT(RunOp("ReduceMax", {List<bool>({false, true})}), TensorEq(List<bool>({true})));
  EXPECT_THAT(RunOp("ReduceMean", {List({})}), TensorEq(List({0})));
  EXPECT_THAT(RunOp("ReduceMin", {List<bool>({})}), TensorEq(List<bool>({true})));
  for (const int position : {0, 13, 36}) {
    Tensor x = Iota({37});
    x.mutable_data<float>()[position] = kNaN;
    EXPECT_THAT(RunOp("ReduceMax", {x}), TensorNear(List<float>({kNaN})));
  }
}

TEST(ArgMaxTest, TiesAndNaN) {
  const Tensor x = Floats({2, 4}, {1, 5, 5, 1, 7, kNaN, kNaN, 0});
  EXPECT_THAT(RunOp("ArgMax", {x}), TensorEq(Int64s({1, 4}, {1, 1, 1, 0})));
  EXPECT_THAT(RunOp("ArgMax", {x}, {{"axis", 1}, {"keepdims", 0}}), TensorEq(List({1, 1})));
  EXPECT_THAT(RunOp("ArgMin", {x}, {{"axis", -1}, {"select_last_index", 1}}), TensorEq(Int64s({2, 1}, {3, 2})));
  EXPECT_THAT(RunOp("ArgMax", {List({-5, -3, -4})}), TensorEq(List({1})));
  EXPECT_THAT(Refusal("ArgMax", {Iota({0, 2})}), HasSubstr("axis 0 is empty"));
}

TEST(CumSumTest, DirectionsAndAxes) {
  const Tensor x = Int64s({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(RunOp("CumSum", {x, Int(0)}), TensorEq(Int64s({2, 3}, {1, 2, 3, 5, 7, 9})));
  EXPECT_THAT(RunOp("CumSum", {x, Int(0)}, {{"reverse", 1}}), TensorEq(Int64s({2, 3}, {5, 7, 9, 4, 5, 6})));
  EXPECT_THAT(RunOp("CumSum", {x, Int(-1)}, {{"exclusive", 1}}), TensorEq(Int64s({2, 3}, {0, 1, 3, 0, 4, 9})));
  EXPECT_THAT(RunOp("CumSum", {x, Int(1)}, {{"exclusive", 1}, {"reverse", 1}}),
              TensorEq(Int64s({2, 3}, {5, 3, 0, 11, 6, 0})));
  EXPECT_THAT(Refusal("CumSum", {x, List({0, 1})}), HasSubstr("axis has shape [2] but must be a scalar"));
}

}  // namespace
}  // namespace caffe2_lite
