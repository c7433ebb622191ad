// Chains of element-wise operators on the CPU, and the activations that are recognised before them.
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "operators/common/converter.h"
#include "tests/operators/literals.h"
#include "tests/operators/rewrites/variants.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kChain = "ElementwiseChain";

Net NetOf(const TwinCase& twins) { return {.name = "chain", .ops = twins.ops, .outputs = twins.outputs}; }

// Compares the twins, and returns the types of the kernels that run.
std::vector<std::string> KernelsOf(TwinCase twins, const std::string& rewrite = "fuse-elementwise") {
  twins.rewrite = rewrite;
  ExpectTwinsAgree(twins);
  return CompiledNet(NetOf(twins), twins.feeds, twins.constants).KernelTypes(twins.feeds);
}

// The Snake activation after an affine function. Its reciprocal is only as large as a parameter.
TwinCase Snake(const Shape& shape, const Shape& parameters) {
  return {{{"Mul", {"x", "scale"}, {"t"}},
           {"Add", {"t", "shift"}, {"h"}},
           {"Mul", {"a", "h"}, {"t"}},
           {"Sin", {"t"}, {"t"}},
           {"Pow", {"t", "two"}, {"t"}},
           {"Reciprocal", {"a"}, {"inverse"}},
           {"Mul", {"inverse", "t"}, {"t"}},
           {"Add", {"h", "t"}, {"y"}}},
          {{"x", RandomFloats(shape)},
           {"scale", RandomFloats(parameters)},
           {"shift", RandomFloats(parameters)},
           {"a", RandomFloats(parameters, 1, 2)}},
          {{"two", Float(2)}}};
}

TEST(ElementwiseFusion, TakesParametersAlongAnyAxes) {
  const std::vector<std::pair<Shape, Shape>> cases = {{{1, 301, 128}, {1, 1, 128}},
                                                      {{1, 5, 3001}, {1, 5, 1}},
                                                      {{2003, 3}, {1, 3}},
                                                      {{2003, 3}, {2003, 1}},
                                                      {{3, 7, 5, 49}, {3, 1, 5, 1}},
                                                      {{37, 1}, {1, 41}},
                                                      {{5, 700}, {5, 700}},
                                                      {{2, 3}, {1, 1}},
                                                      {{1, 1}, {1, 1}}};
  for (const auto& [shape, parameters] : cases) {
    SCOPED_TRACE(StrCat(shape, " by ", parameters));
    EXPECT_THAT(KernelsOf(Snake(shape, parameters)), ElementsAre(kChain));
  }
  ExpectTwinsAgree(NearMiss(Snake({0, 3}, {1, 3})));
}

TEST(ElementwiseFusion, GivesTheBitsOfTheSeparateOperators) {
  const TwinCase twins = Snake({50, 129}, {1, 129});
  TensorMap values = twins.feeds;
  values.insert(twins.constants.begin(), twins.constants.end());
  for (const Op& op : twins.ops) {
    OpInputs inputs;
    for (const std::string& name : op.inputs) inputs.emplace_back(values.at(name));
    values[op.outputs[0]] = RunOp(op.type, inputs);
  }
  EXPECT_THAT(CompiledNet(NetOf(twins), twins.feeds, twins.constants).Run(twins.feeds)[0], TensorEq(values.at("y")));
}

TEST(ElementwiseFusion, EndsAtAValueThatIsKept) {
  EXPECT_THAT(KernelsOf(Fetching(Snake({9, 20}, {1, 20}), "h")), ElementsAre(kChain, kChain));
  const TwinCase pair = {{{"Exp", {"x"}, {"e"}}, {"Sin", {"e"}, {"y"}}}, {{"x", RandomFloats({9, 20})}}};
  EXPECT_THAT(KernelsOf(NearMiss(Fetching(pair, "e"))), ElementsAre("Exp", "Sin"));
}

TEST(ElementwiseFusion, OverwritesAnInputOnlyOnceItHasBeenRead) {
  TwinCase twins = Snake({70, 33}, {1, 33});
  twins.ops.insert(twins.ops.begin(), {"Softmax", {"x"}, {"x"}});
  twins.ops.push_back({"Sub", {"y", "x"}, {"y"}});
  EXPECT_THAT(KernelsOf(twins), ElementsAre("Softmax", kChain));
}

TEST(ElementwiseFusion, MixesTypesAndArities) {
  const auto to = [](DType dtype) { return Args{{"to", static_cast<int64_t>(dtype)}}; };
  const TwinCase twins = {{{"Cast", {"x"}, {"i"}, to(DType::kInt64)},
                           {"Mod", {"i", "three"}, {"i"}},
                           {"EQ", {"i", "classes"}, {"hot"}},
                           {"Not", {"hot"}, {"cold"}},
                           {"Cast", {"cold"}, {"f"}, to(DType::kFloat32)},
                           {"Abs", {"bound"}, {"high"}},
                           {"Clip", {"x", "", "high"}, {"c"}},
                           {"Mean", {"f", "c", "x"}, {"m"}},
                           {"Where", {"hot", "m", "x"}, {"w"}},
                           {"Cast", {"w"}, {"y"}, to(DType::kFloat16)}},
                          {{"x", RandomFloats({999, 1}, -9, 9)}, {"bound", Floats({1, 1, 1}, {-4})}},
                          {{"three", Int(3)}, {"classes", Int64s({3}, {0, 1, 2})}}};
  EXPECT_THAT(KernelsOf(twins), ElementsAre(kChain));
}

TEST(ElementwiseFusion, SplitsWhatIsTooLongOrTooWide) {
  TwinCase twins = {{{"Abs", {"x"}, {"y"}}}, {{"x", RandomFloats({40, 30})}}};
  for (int i = 0; i < 60; ++i) {
    twins.ops.push_back({i % 2 == 0 ? "Add" : "Max", {"y", StrCat('p', i)}, {"y"}});
    twins.feeds[StrCat('p', i)] = RandomFloats(i % 3 == 0 ? Shape{40, 1} : Shape{30});
  }
  for (int i = 0; i < 60; ++i) twins.ops.push_back({"Cos", {"y"}, {"y"}});
  EXPECT_THAT(KernelsOf(twins), testing::SizeIs(AllOf(testing::Gt(5), testing::Lt(12))));
}

TEST(ElementwiseFusion, LeavesSizesAndStringsAlone) {
  const TwinCase sizes = {{{"Shape", {"x"}, {"s"}}, {"Add", {"s", "s"}, {"s"}}, {"Mul", {"s", "s"}, {"y"}}},
                          {{"x", RandomFloats({4, 3})}}};
  KernelsOf(NearMiss(sizes));
  const TwinCase text = {
      {{"Cast", {"x"}, {"s"}, {{"to", static_cast<int64_t>(DType::kString)}}}, {"EQ", {"s", "s"}, {"y"}}},
      {{"x", RandomFloats({4, 3})}}};
  EXPECT_THAT(KernelsOf(NearMiss(text)), ElementsAre("Cast", "EQ"));
}

TEST(ElementwiseFusion, ErrorsNameTheLink) {
  const Net net = {.name = "chain",
                   .ops = {{"Div", {"a", "b"}, {"q"}, {}, "culprit"}, {"Abs", {"q"}, {"y"}, {}, "last"}},
                   .outputs = {"y"}};
  const auto error = [&](const Tensor& b) {
    const TensorMap feeds = {{"a", Int32s({1, 2}, {1, 2})}, {"b", b}};
    return ErrorOf([&] { CompiledNet(net, feeds).Run(feeds); });
  };
  EXPECT_THAT(error(Int32s({1, 3}, {1, 2, 3})), AllOf(HasSubstr("in Div \"culprit\""), HasSubstr("do not broadcast")));
  EXPECT_THAT(error(Int32s({1, 2}, {1, 0})), AllOf(HasSubstr("in Div \"culprit\""), HasSubstr("division by zero")));
}

TEST(ElementwiseFusion, AnExpandMovesBehindTheChain) {
  const TwinCase twins = {{{"Expand", {"v", "shape"}, {"wide"}}, {"Sqrt", {"wide"}, {"t"}}, {"Div", {"x", "t"}, {"y"}}},
                          {{"v", RandomFloats({6, 1}, 1, 2)}, {"x", RandomFloats({6, 50})}},
                          {{"shape", Int64s({2}, {6, 50})}}};
  EXPECT_THAT(KernelsOf(twins, "expand-later"), ElementsAre(kChain));
  EXPECT_THAT(KernelsOf(WithConstant(twins, "shape", Int64s({3}, {2, 1, 1})), "expand-later"),
              ElementsAre(kChain, "Expand"));
  EXPECT_THAT(KernelsOf(NearMiss(Fetching(twins, "wide")), "expand-later"), ElementsAre("Expand", kChain));
  // A slope must broadcast to X.
  KernelsOf(NearMiss(WithOp(twins, 1, {"PRelu", {"wide", "x"}, {"t"}})), "expand-later");
}

// `ops` on the result `h` of a layer, whose epilogue the activation must join.
TwinCase AfterLayer(const std::string& rewrite, std::vector<Op> ops, TensorMap constants = {}) {
  ops.insert(ops.begin(), {"FC", {"x", "w"}, {"h"}});
  constants["w"] = RandomFloats({37, 5}, -2, 2);
  return {.ops = std::move(ops),
          .feeds = {{"x", RandomFloats({19, 5})}},
          .constants = std::move(constants),
          .rewrite = rewrite};
}

TEST(ActivationIdioms, GeluAsJaxSpellsIt) {
  const TwinCase twins =
      AfterLayer("fuse-gelu",
                 {{"Mul", {"cubic", "h"}, {"t"}},
                  {"Mul", {"h", "t"}, {"t"}},
                  {"Mul", {"h", "t"}, {"t"}},
                  {"Add", {"h", "t"}, {"t"}},
                  {"Mul", {"root", "t"}, {"t"}},
                  {"Tanh", {"t"}, {"t"}},
                  {"Add", {"one", "t"}, {"t"}},
                  {"Mul", {"half", "t"}, {"t"}},
                  {"Mul", {"h", "t"}, {"y"}}},
                 {{"cubic", Float(0.044715F)}, {"root", Float(0.7978846F)}, {"one", Float(1)}, {"half", Float(0.5)}});
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC"));
  ExpectTwinsAgree(NearMiss(WithOp(twins, 2, {"Mul", {"one", "t"}, {"t"}})));
  ExpectTwinsAgree(NearMiss(WithConstant(twins, "half", Float(0.25))));
}

TEST(ActivationIdioms, GeluMayHaveAConstantThatWasRoundedToFloat16) {
  TwinCase twins = AfterLayer("fuse-gelu",
                              {{"Cast", {"stored"}, {"root"}, {{"to", static_cast<int64_t>(DType::kFloat32)}}},
                               {"Div", {"h", "root"}, {"t"}},
                               {"Erf", {"t"}, {"t"}},
                               {"Add", {"t", "one"}, {"t"}},
                               {"Mul", {"h", "t"}, {"t"}},
                               {"Mul", {"t", "half"}, {"y"}}},
                              {{"stored", Converted(Float(std::numbers::sqrt2_v<float>), DType::kFloat16)},
                               {"one", Float(1)},
                               {"half", Float(0.5)}});
  twins.tolerance = 4e-5;  // The constant is off by 1.1e-4 of itself, and x^2 phi(x) is below 0.3.
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC"));
  ExpectTwinsAgree(NearMiss(WithConstant(twins, "stored", Converted(Float(1.415F), DType::kFloat16))));
  ExpectTwinsAgree(NearMiss(WithConstant(twins, "stored", Float(1.4140625F))));
}

TEST(ActivationIdioms, QuickGeluIsASwish) {
  const TwinCase twins =
      AfterLayer("fuse-swish", {{"Mul", {"h", "alpha"}, {"t"}}, {"Sigmoid", {"t"}, {"s"}}, {"Mul", {"h", "s"}, {"y"}}},
                 {{"alpha", Float(1.702F)}});
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC"));
  ExpectTwinsAgree(NearMiss(WithConstant(twins, "alpha", RandomFloats({37}))));
  ExpectTwinsAgree(NearMiss(Fetching(twins, "s")));
}

TEST(ActivationIdioms, Mish) {
  const TwinCase twins =
      AfterLayer("fuse-mish", {{"Softplus", {"h"}, {"t"}}, {"Tanh", {"t"}, {"t"}}, {"Mul", {"t", "h"}, {"y"}}});
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC"));
  ExpectTwinsAgree(NearMiss(WithOp(twins, 1, {"Softsign", {"h"}, {"t"}})));
}

TEST(ActivationIdioms, HardSwish) {
  const TwinCase clipped = AfterLayer("fuse-hard-swish",
                                      {{"Add", {"h", "three"}, {"t"}},
                                       {"Clip", {"t", "zero", "six"}, {"t"}},
                                       {"Mul", {"h", "t"}, {"t"}},
                                       {"Div", {"t", "six"}, {"y"}}},
                                      {{"three", Float(3)}, {"zero", Float(0)}, {"six", Float(6)}});
  EXPECT_THAT(ExpectTwinsAgree(clipped), ElementsAre("PackedFC"));
  ExpectTwinsAgree(NearMiss(WithConstant(clipped, "three", Float(2))));
  const TwinCase gated =
      AfterLayer("fuse-hard-swish", {{"HardSigmoid", {"h"}, {"t"}, {{"alpha", 1.F / 6}}}, {"Mul", {"h", "t"}, {"y"}}});
  EXPECT_THAT(ExpectTwinsAgree(gated), ElementsAre("PackedFC"));
  ExpectTwinsAgree(NearMiss(WithOp(gated, 1, {"HardSigmoid", {"h"}, {"t"}})));
}

}  // namespace
}  // namespace caffe2_lite
