#include <cmath>
#include <limits>

#include "operators/nn/activation.h"
#include "tests/operators/cuda/on_gpu.h"

namespace caffe2_lite {
namespace {

using enum DType;
using testing::ElementsAre;
using testing::HasSubstr;

using GpuElementwise = GpuTest;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr DType kIntegers[] = {kInt8, kUInt8, kInt16, kUInt16, kInt32, kUInt32, kInt64};

Tensor Awkward() { return Floats({2, 6}, {NAN, kInfinity, -kInfinity, 0, -0.F, 1, -1, 0.5, 2.5, -3.5, 30, -30}); }

TEST_F(GpuElementwise, FunctionsOfOneFloat) {
  std::vector<std::string_view> types = {"Abs",  "Negative", "Sign",  "Floor", "Ceil",  "Round", "Reciprocal", "Sqrt",
                                         "Log",  "Sin",      "Cos",   "Tan",   "Asin",  "Acos",  "Atan",       "Sinh",
                                         "Cosh", "Asinh",    "Acosh", "Atanh", "IsNaN", "IsInf"};
  for (const std::string_view type : ActivationTypes()) types.push_back(type);
  for (const std::string_view type : types) {
    for (const Tensor& x : {RandomFloats({3, 91}, -1.4F, 1.4F), Awkward(), As(kFloat16, RandomFloats({257}))}) {
      ExpectOpAgrees(std::string(type), {x});
    }
  }
  ExpectOpAgrees("IsInf", {Awkward()}, {{"detect_negative", int64_t{0}}});
  ExpectOpAgrees("Gelu", {RandomFloats({40}, -4, 4)}, {{"approximate", "tanh"}});
  ExpectOpAgrees("Selu", {RandomFloats({40}, -4, 4)}, {{"alpha", 2.F}, {"gamma", 3.F}});
}

TEST_F(GpuElementwise, EverySizeAroundABlock) {
  for (const int64_t size : {0, 1, 31, 255, 256, 257, 1025})
    ExpectOpAgrees("Sub", {RandomFloats({size}), RandomFloats({size})});
}

TEST_F(GpuElementwise, RandomBroadcasts) {
  for (int trial = 0; trial < 40; ++trial) {
    Shape a(RandomInt(0, 6));
    for (int64_t& size : a) size = RandomInt(1, 4);
    Shape b(a.begin() + RandomInt(0, std::ssize(a)), a.end());
    for (Shape* shape : {&a, &b}) {
      for (int64_t& size : *shape) size = RandomInt(0, 2) == 0 ? 1 : size;
    }
    ExpectOpAgrees("Div", {RandomFloats(a), RandomFloats(b, 1, 2)});
    ExpectOpAgrees("Where", {RandomInts(kBool, b, 0, 1), RandomFloats(a), RandomFloats(b)});
  }
}

TEST_F(GpuElementwise, FunctionsOfSeveralFloats) {
  const Tensor column = Awkward().Reshaped({12, 1});
  const Tensor row = Awkward().Reshaped({12});
  for (const char* type : {"Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", "EQ", "LT", "LE", "GT", "GE"}) {
    ExpectOpAgrees(type, {column, row});
    ExpectOpAgrees(type, {As(kFloat16, RandomFloats({5, 7}, 1, 2)), As(kFloat16, RandomFloats({7}, 1, 2))});
  }
  for (const int64_t fmod : {0, 1}) ExpectOpAgrees("Mod", {column, row}, {{"fmod", fmod}});
  for (const char* type : {"Sum", "Mean", "Min", "Max"}) ExpectOpAgrees(type, {column, row, RandomFloats({2, 1, 1})});
  ExpectOpAgrees("Pow", {RandomFloats({9, 4}), Int64s({4}, {-3, 0, 2, 5})});
  ExpectOpAgrees("PRelu", {RandomFloats({2, 3, 4}), RandomFloats({3, 1})});
  ExpectOpAgrees("Clip", {row, Floats({1, 1}, {-1}), Floats({}, {NAN})});
  ExpectOpAgrees("Clip", {row, std::nullopt, Floats({}, {2})});
  ExpectOpAgrees("Clip", {row, Floats({}, {3}), Floats({}, {2})});
}

TEST_F(GpuElementwise, IntegersWrapAndDivideAsOnTheHost) {
  for (const DType dtype : kIntegers) {
    const Tensor a = As(dtype, Int64s({7, 1}, {INT64_MIN, INT32_MIN, -128, -7, 0, 100, INT64_MAX}));
    const Tensor b = As(dtype, Int64s({5}, {-3, -1, 1, 2, 101}));
    for (const char* type :
         {"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "EQ", "LT", "GE", "BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
      ExpectOpAgrees(type, {a, b});
    }
    ExpectOpAgrees("Mod", {a, b}, {{"fmod", int64_t{1}}});
    for (const char* type : {"Abs", "Sign", "Relu", "BitwiseNot"}) ExpectOpAgrees(type, {a});
  }
  for (const char* type : {"And", "Or", "Xor", "EQ"})
    ExpectOpAgrees(type, {Bools({2, 1}, {false, true}), Bools({2}, {false, true})});
  ExpectOpAgrees("Not", {Bools({2, 1}, {false, true})});
  ExpectOpAgrees("Where", {Bools({2, 1}, {false, true}), Int64s({}, {INT64_MAX}), Int64s({2}, {INT64_MIN + 1, 3})});
}

TEST_F(GpuElementwise, DivisionByZeroNamesItsOperator) {
  const Net net = {
      .name = "net",
      .ops = {{"Add", {"a", "b"}, {"sum"}}, {"Div", {"sum", "b"}, {"ratio"}, {}, "culprit"}, {"Abs", {"ratio"}, {"y"}}},
      .outputs = {"y"}};
  TensorMap feeds = {{"a", Int32s({2, 2}, {1, 2, 3, 4})}, {"b", Int32s({2, 2}, {1, 1, 1, 2})}};
  CompiledNet gpu(net, feeds, {}, kCuda);
  for (int run = 0; run < 3; ++run) {
    EXPECT_THAT(ErrorOf([&] { gpu.Run({{"a", feeds["a"]}, {"b", Int32s({2, 2}, {1, 0, 1, 1})}}, true); }),
                testing::AllOf(HasSubstr("Div \"culprit\""), HasSubstr("integer division by zero")));
    EXPECT_THAT(gpu.Run(feeds, true)[0], TensorEq(Int32s({2, 2}, {2, 3, 4, 3})));
  }
}

TEST_F(GpuElementwise, CastsBetweenAllItsTypes) {
  const Tensor numbers =
      Floats({2, 6}, {NAN, kInfinity, -kInfinity, 0, 0.4F, -1.9F, 127.5, 300, -300, 7e4, 3e9, -1e19F});
  std::vector<DType> types = {kFloat32, kFloat16, kBool};
  types.insert(types.end(), std::begin(kIntegers), std::end(kIntegers));
  for (const DType from : types) {
    for (const DType to : types) ExpectOpAgrees("Cast", {As(from, numbers)}, {{"to", static_cast<int64_t>(to)}});
  }
  ExpectOpAgrees("CastLike", {numbers, Int32s({3, 3}, std::vector(9, 0))});
}

TEST_F(GpuElementwise, Quantizes) {
  for (const DType dtype : {kInt8, kUInt8, kInt16}) {
    for (const Shape& parameters : {Shape{}, Shape{3}}) {
      const Tensor scale = RandomFloats(parameters, 0.01F, 0.02F);
      const Tensor zero_point = RandomInts(dtype, parameters, 0, 100);
      ExpectOpAgrees("QuantizeLinear", {RandomFloats({2, 3, 50}, -4, 4), scale, zero_point});
      ExpectOpAgrees("DequantizeLinear", {RandomInts(dtype, {4, 3}, 0, 127), scale, zero_point},
                     {{"axis", int64_t{-1}}});
    }
  }
  ExpectOpAgrees("QuantizeLinear",
                 {Floats({6}, {0.5, 1.5, 2.5, -1, 1e9, NAN}), Floats({}, {1}), As(kInt8, Floats({}, {0}))});
}

TEST_F(GpuElementwise, LongRanges) {
  for (const DType dtype : {kFloat32, kInt32, kInt64}) {
    ExpectGpuAgrees(
        {.ops = {{"Size", {"x"}, {"size"}},
                 {"Cast", {"size"}, {"limit"}, {{"to", static_cast<int64_t>(dtype)}}},
                 {"Range", {"start", "limit", "delta"}, {"y"}}},
         .feeds = {{"x", RandomFloats({20000})}},
         .constants = {{"start", As(dtype, Floats({}, {-7.5}))}, {"delta", As(dtype, Floats({}, {3.25}))}}});
  }
}

TEST_F(GpuElementwise, AChainIsOneKernel) {
  for (const DType dtype : {kFloat32, kFloat16}) {
    EXPECT_THAT(ExpectGpuAgrees({.ops = {{"Mul", {"a", "b"}, {"t1"}},
                                         {"Sub", {"c", "t1"}, {"t2"}},
                                         {"Clip", {"t2", "", "top"}, {"t3"}},
                                         {"Tanh", {"t3"}, {"t4"}},
                                         {"Div", {"t4", "top"}, {"t5"}},
                                         {"Pow", {"top", "t5"}, {"y"}}},
                                 .feeds = {{"a", As(dtype, RandomFloats({5, 1}))},
                                           {"b", As(dtype, RandomFloats({7}))},
                                           {"c", As(dtype, RandomFloats({3, 5, 7}))}},
                                 .constants = {{"top", As(dtype, Floats({}, {0.75}))}}}),
                ElementsAre("ElementwiseChain"));
  }
}

TEST_F(GpuElementwise, AChainEndsAtAValueThatIsKeptOrReadTwiceOrWhenItIsFull) {
  const TensorMap feeds = {{"x", RandomFloats({3, 4})}};
  EXPECT_THAT(ExpectGpuAgrees({{{"Exp", {"x"}, {"t"}}, {"Relu", {"t"}, {"y"}}}, feeds, {}, {"t", "y"}}),
              ElementsAre("Exp", "Relu"));
  EXPECT_THAT(ExpectGpuAgrees({{{"Exp", {"x"}, {"t"}}, {"Mul", {"t", "t"}, {"y"}}}, feeds}), ElementsAre("Exp", "Mul"));
  std::vector<Op> ops(10, {"Add", {"y", "x"}, {"y"}});
  ops[0] = {"Tanh", {"x"}, {"y"}};
  EXPECT_THAT(ExpectGpuAgrees({ops, feeds}), ElementsAre("ElementwiseChain", "ElementwiseChain"));
}

TEST_F(GpuElementwise, AnErrorInAChainNamesItsLink) {
  const Net net = {.name = "net",
                   .ops = {{"Relu", {"a"}, {"t"}}, {"Add", {"t", "b"}, {"u"}, {}, "culprit"}, {"Tanh", {"u"}, {"y"}}},
                   .outputs = {"y"}};
  const TensorMap feeds = {{"a", RandomFloats({2, 3})}, {"b", RandomFloats({2, 4})}};
  EXPECT_THAT(ErrorOf([&] { CompiledNet(net, feeds, {}, kCuda).Run(feeds); }), HasSubstr("Add \"culprit\""));
}

TEST_F(GpuElementwise, AChainThatTheGpuDeclinesRunsOnTheCpu) {
  ExpectGpuAgrees(
      {.ops = {{"Add", {"a", "b"}, {"t"}}, {"Relu", {"t"}, {"y"}}},
       .feeds = {{"a", RandomFloats({2, 1, 2, 1, 2, 1, 2, 1, 2})}, {"b", RandomFloats({2, 1, 2, 1, 2, 1, 2, 1})}},
       .on_cpu = {"ElementwiseChain"}});
}

}  // namespace
}  // namespace caffe2_lite
