// Each rewrite on against off, with the near misses that it must decline.
#include <cmath>
#include <numbers>

#include "tests/operators/literals.h"
#include "tests/operators/rewrites/variants.h"

namespace caffe2_lite {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TwinCase LayerThenBatchNorm(const std::string& type, const Shape& x, const Shape& w, int64_t channels,
                            const Args& args = {}) {
  TwinCase twins = {
      {{type, {"x", "w", "b"}, {"t"}, args}, {"SpatialBN", {"t", "scale", "shift", "mean", "variance"}, {"y"}}},
      {{"x", RandomFloats(x)}},
      {{"w", RandomFloats(w)}, {"variance", RandomFloats({channels}, 0.5, 2)}}};
  for (const char* name : {"b", "scale", "shift", "mean"}) twins.constants[name] = RandomFloats({channels});
  return twins;
}

auto HasBatchNorm() { return Contains(HasSubstr("SpatialBN")); }

TEST(FoldBatchNorm, FoldsIntoEveryKindOfLayer) {
  const Args two_groups = {{"group", int64_t{2}}};
  for (const TwinCase& twins : {LayerThenBatchNorm("Conv", {2, 3, 7}, {4, 3, 2}, 4),
                                LayerThenBatchNorm("Conv", {1, 4, 5, 5}, {6, 2, 3, 3}, 6, two_groups),
                                LayerThenBatchNorm("Conv", {1, 2, 3, 4, 5}, {3, 2, 2, 2, 2}, 3),
                                LayerThenBatchNorm("ConvTranspose", {1, 4, 3, 3}, {4, 3, 2, 2}, 6, two_groups),
                                LayerThenBatchNorm("FC", {3, 5}, {4, 5}, 4),
                                LayerThenBatchNorm("FCTransposed", {3, 5}, {5, 4}, 4, {{"axis", int64_t{-1}}})}) {
    SCOPED_TRACE(twins.ops[0].type);
    EXPECT_THAT(ExpectTwinsAgree(twins), Not(HasBatchNorm()));
    EXPECT_THAT(ExpectTwinsAgree(NearMiss(Fetching(twins, "t"))), HasBatchNorm());
    EXPECT_THAT(ExpectTwinsAgree(NearMiss(Feeding(twins, "mean"))), HasBatchNorm());
    EXPECT_THAT(ExpectTwinsAgree(NearMiss(Feeding(twins, "w"))), HasBatchNorm());
  }
}

TEST(FoldBatchNorm, DeclinesAnFcWhoseChannelsAreNotOnAxis1) {
  EXPECT_THAT(ExpectTwinsAgree(LayerThenBatchNorm("FC", {2, 4, 5}, {4, 5}, 4, {{"axis", int64_t{-1}}})),
              HasBatchNorm());
}

TEST(FoldBatchNorm, RoundsOnce) {
  const TwinCase twins = LayerThenBatchNorm("FC", {1, 1}, {64, 1}, 64);
  const CompiledNet compiled({.name = "n", .ops = twins.ops, .outputs = {"y"}}, twins.feeds, twins.constants);
  const Node& fc = compiled.program().graph().nodes().front();
  for (int c = 0; c < 64; ++c) {
    const auto at = [&](const char* name) -> long double { return twins.constants.at(name).data<float>()[c]; };
    const long double factor = at("scale") / std::sqrt(at("variance") + 1e-5F);
    EXPECT_EQ(fc.input(1).tensor()->data<float>()[c], static_cast<float>(at("w") * factor));
    EXPECT_EQ(fc.input(2).tensor()->data<float>()[c],
              static_cast<float>((at("b") - at("mean")) * factor + at("shift")));
  }
}

TEST(FoldScaleOrBias, TakesOnlyConstantsAlongTheChannels) {
  const TwinCase twins = {{{"Conv", {"x", "w"}, {"t"}}, {"Mul", {"c", "t"}, {"u"}}, {"Add", {"u", "d"}, {"y"}}},
                          {{"x", RandomFloats({1, 2, 8, 8})}},
                          {{"w", RandomFloats({8, 2, 1, 1})}, {"c", RandomFloats({8, 1, 1})}, {"d", Float(2)}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Transpose", "ChannelsLastConv", "Transpose"));
  for (const Shape& other : {Shape{8}, Shape{8, 1, 1, 1}, Shape{1, 1, 8, 1, 1}}) {
    EXPECT_THAT(ExpectTwinsAgree(WithConstant(twins, "c", RandomFloats(other))), Contains("Mul"));
  }
}

TEST(GatherIntoFC, PicksRowsOfTheWeights) {
  TwinCase twins = {
      {{"FC", {"x", "w", "b"}, {"t"}, {{"axis", int64_t{2}}}}, {"Gather", {"t", "i"}, {"y"}, {{"axis", int64_t{2}}}}},
      {{"x", RandomFloats({2, 4, 5})}},
      {{"w", RandomFloats({4, 5})}, {"b", RandomFloats({4})}, {"i", Int64s({3}, {2, -1, 2})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC"));
  twins.outputs = {"y", "t"};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC", "Gather"));
  twins.outputs = {"y"};
  twins.ops[1].args.Set("axis", int64_t{0});
  twins.constants["i"] = Int64s({3}, {1, 0, 1});
  EXPECT_THAT(ExpectTwinsAgree(twins), testing::Contains("Gather"));
}

TEST(MatMulToFC, TakesAConstantMatrixAndItsBias) {
  const TwinCase twins = {{{"BatchMatMul", {"x", "w"}, {"t"}}, {"Add", {"b", "t"}, {"y"}}},
                          {{"x", RandomFloats({2, 4, 4})}},
                          {{"w", RandomFloats({4, 4})}, {"b", RandomFloats({4})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithConstant(twins, "w", RandomFloats({2, 4, 4})))), Contains("BatchMatMul"));
  const Op transposed = {"BatchMatMul", {"x", "w"}, {"t"}, {{"trans_a", int64_t{1}}}};
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithOp(twins, 0, transposed))), Contains("BatchMatMul"));
}

TEST(FuseTail, TakesAResidualOfAnyShapeAndThenAnActivation) {
  TwinCase twins = {{{"FC", {"x", "w"}, {"t"}}, {"Add", {"t", "z"}, {"u"}}, {"Clip", {"u", "low", "high"}, {"y"}}},
                    {{"x", RandomFloats({3, 5})}},
                    {{"w", RandomFloats({4, 5})}, {"low", Float(-0.5)}, {"high", Float(0.25)}}};
  for (const Shape& z : {Shape{3, 4}, Shape{1, 3, 4}, Shape{3, 1}, Shape{2, 3, 4}, Shape{0, 3, 4}, Shape{}}) {
    twins.feeds["z"] = RandomFloats(z);
    EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC"));
  }
  EXPECT_THAT(ExpectTwinsAgree(Fetching(twins, "t")), ElementsAre("PackedFC", "Add", "Clip"));
  EXPECT_THAT(ExpectTwinsAgree(Fetching(twins, "u")), ElementsAre("PackedFC", "Clip"));
  EXPECT_THAT(ExpectTwinsAgree(Feeding(twins, "low")), ElementsAre("PackedFC", "Clip"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 1, {"Add", {"t", "t"}, {"u"}})), Contains("Add"));
}

TEST(FuseTail, DeclinesAResidualAfterTheActivation) {
  const TwinCase twins = {{{"FC", {"x", "w"}, {"t"}}, {"Relu", {"t"}, {"t"}}, {"Add", {"t", "x"}, {"y"}}},
                          {{"x", RandomFloats({3, 4})}},
                          {{"w", RandomFloats({4, 4})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC", "Add"));
}

TEST(Transposes, MergeAndCancel) {
  const TwinCase twins = {{Transpose("x", "t", {1, 2, 0}), {"Copy", {"t"}, {"t"}}, Transpose("t", "y", {2, 0, 1})},
                          {{"x", RandomFloats({2, 3, 4})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre());
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 2, Transpose("t", "y", {1, 2, 0}))), ElementsAre("Transpose"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 2, Transpose("t", "y", {}))), ElementsAre("Transpose"));
}

TEST(Transposes, SinkThroughElementwiseOperatorsAndConcat) {
  const TwinCase twins = {{Transpose("x", "t", {2, 0, 1}),
                           {"Mul", {"t", "c"}, {"u"}},
                           {"Concat", {"u", "t"}, {"v"}, {{"axis", int64_t{-1}}}},
                           Transpose("v", "y", {1, 2, 0})},
                          {{"x", RandomFloats({3, 3, 3})}},
                          {{"c", RandomFloats({3, 1})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Mul", "Concat"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(Feeding(twins, "c"))), ElementsAre("Transpose", "Mul", "Concat", "Transpose"));
  EXPECT_THAT(ExpectTwinsAgree(Fetching(twins, "u")), Contains("Transpose"));
}

TEST(Transposes, SinkPastASplitOfChannels) {
  const TwinCase twins = {{{"Abs", {"x"}, {"t"}},
                           Transpose("t", "t", {0, 3, 1, 2}),
                           {"Split", {"t"}, {"a", "unused", "b"}, {{"axis", int64_t{1}}, {"num_outputs", int64_t{3}}}},
                           {"Concat", {"b", "a"}, {"u"}, {{"axis", int64_t{1}}}},
                           Transpose("u", "y", {0, 2, 3, 1})},
                          {{"x", RandomFloats({2, 3, 4, 8})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Abs", "Split", "Concat"));
  EXPECT_THAT(ExpectTwinsAgree(Fetching(twins, "b")), ElementsAre("Abs", "Split", "Transpose", "Concat"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithOp(twins, 1, Transpose("t", "t", {0, 3, 2, 1})))),
              ElementsAre("Abs", "Transpose", "Split", "Concat", "Transpose"));
}

TEST(Transposes, SinkPastOperatorsWhoseAxesAreKnown) {
  const TwinCase twins = {{Transpose("x", "t", {2, 0, 1}),
                           {"Pad", {"t", "pads"}, {"t"}, {{"mode", "reflect"}}},
                           {"Resize", {"t", "", "scales"}, {"t"}, {{"mode", "linear"}}},
                           {"Slice", {"t", "one", "three", "axes"}, {"t"}},
                           {"ReduceMax", {"t", "one"}, {"t"}},
                           Transpose("t", "y", {1, 2, 0})},
                          {{"x", RandomFloats({3, 4, 5})}},
                          {{"pads", List({0, 1, 2, 2, 0, 1})},
                           {"scales", List<float>({1, 2, 3})},
                           {"one", List({1})},
                           {"three", List({3})},
                           {"axes", List({-1})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Pad", "Resize", "Slice", "ReduceMax"));
  EXPECT_THAT(ExpectTwinsAgree(Feeding(twins, "axes")), Contains("Transpose"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 3, {"Slice", {"t", "one", "three"}, {"t"}})), Contains("Transpose"));
}

TEST(Transposes, JoinAProductOnlyIfTheySwapItsLastAxes) {
  const TwinCase twins = {
      {Transpose("a", "s", {0, 2, 1}), Transpose("b", "t", {0, 2, 1}), {"BatchMatMul", {"s", "t"}, {"y"}}},
      {{"a", RandomFloats({3, 3, 3})}, {"b", RandomFloats({3, 3, 3})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("BatchMatMul"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 0, Transpose("a", "s", {0, 1, 2}))), ElementsAre("BatchMatMul"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 0, Transpose("a", "s", {2, 0, 1}))),
              ElementsAre("Transpose", "BatchMatMul"));
  EXPECT_THAT(ExpectTwinsAgree({{Transpose("w", "t", {}), {"FC", {"x", "t"}, {"y"}}},
                                {{"x", RandomFloats({2, 3})}, {"w", RandomFloats({3, 4})}}}),
              ElementsAre("FCTransposed"));
}

TEST(ChannelsLast, LeavesOneTransposeAtEachEnd) {
  const TwinCase twins = {{{"Conv", {"x", "w"}, {"a"}},
                           {"Add", {"a", "x"}, {"b"}},
                           {"MaxPool", {"b"}, {"c", "indices"}, {{"kernel_shape", Shape{2, 2}}}},
                           {"SpatialBN", {"c", "p", "p", "p", "p"}, {"d"}},
                           {"Conv", {"d", "w"}, {"y"}}},
                          {{"x", RandomFloats({2, 9, 4, 5})}},
                          {{"w", RandomFloats({9, 9, 1, 1})}, {"p", RandomFloats({9}, 1, 2)}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Transpose", "ChannelsLastConv", "ChannelsLastMaxPool",
                                                   "ChannelsLastSpatialBN", "ChannelsLastConv", "Transpose"));
  for (const char* tap : {"a", "b", "c", "d"}) ExpectTwinsAgree(Fetching(twins, tap));
  EXPECT_THAT(ExpectTwinsAgree(Fetching(twins, "indices")), Contains("MaxPool"));
}

TEST(IdenticalNodes, AreMergedOnlyIfTheirArgumentsAgree) {
  const TwinCase twins = {
      {{"Elu", {"x"}, {"a"}, {{"alpha", 2.F}}}, {"Elu", {"x"}, {"b"}, {{"alpha", 2.F}}}, {"Mul", {"a", "b"}, {"y"}}},
      {{"x", RandomFloats({9})}}};
  EXPECT_THAT(ExpectTwinsAgree(Fetching(twins, "b")), ElementsAre("Elu", "Mul"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithOp(twins, 1, {"Elu", {"x"}, {"b"}, {{"alpha", 3.F}}}))),
              ElementsAre("Elu", "Elu", "Mul"));
}

TEST(Idioms, SwishNeedsTheSameOperandTwice) {
  const TwinCase twins = {{{"Sigmoid", {"x"}, {"t"}}, {"Mul", {"t", "x"}, {"y"}}},
                          {{"x", RandomFloats({9})}, {"z", RandomFloats({9})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Swish"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithOp(twins, 0, {"Sigmoid", {"z"}, {"t"}}))), ElementsAre("Sigmoid", "Mul"));
}

TEST(Idioms, GeluNeedsItsExactConstants) {
  const TwinCase twins = {{{"Div", {"x", "root"}, {"t"}},
                           {"Erf", {"t"}, {"t"}},
                           {"Add", {"t", "one"}, {"t"}},
                           {"Mul", {"x", "t"}, {"u"}},
                           {"Mul", {"u", "half"}, {"y"}}},
                          {{"x", RandomFloats({9}, -3, 3)}},
                          {{"root", Float(std::numbers::sqrt2_v<float>)}, {"one", Float(1)}, {"half", Float(0.5)}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Gelu"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(WithOp(twins, 3, {"Mul", {"half", "x"}, {"u"}}), 4, {"Mul", {"t", "u"}, {"y"}})),
              ElementsAre("Gelu"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithConstant(twins, "root", Float(1.414F)))), Contains("Erf"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithConstant(twins, "one", Floats({1, 1}, {1})))), Contains("Erf"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithOp(twins, 0, {"Div", {"root", "x"}, {"t"}}))), Contains("Erf"));
}

TEST(Idioms, GeluMayUseTanh) {
  const TwinCase twins = {{{"Pow", {"x", "three"}, {"t"}},
                           {"Mul", {"t", "cubic"}, {"t"}},
                           {"Add", {"x", "t"}, {"t"}},
                           {"Mul", {"t", "root"}, {"t"}},
                           {"Tanh", {"t"}, {"t"}},
                           {"Add", {"t", "one"}, {"t"}},
                           {"Mul", {"x", "half"}, {"u"}},
                           {"Mul", {"u", "t"}, {"y"}}},
                          {{"x", RandomFloats({9}, -3, 3)}},
                          {{"three", Float(3)},
                           {"cubic", Float(0.044715F)},
                           {"root", Float(0.7978846F)},
                           {"one", Float(1)},
                           {"half", Float(0.5)}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Gelu"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithConstant(twins, "three", Float(2)))), Contains("Tanh"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithConstant(twins, "cubic", Float(0.05F)))), Contains("Tanh"));
}

TEST(Idioms, LayerNormNeedsTheLastAxisKept) {
  TwinCase twins = {{{"ReduceMean", {"x", "axes"}, {"mean"}},
                     {"Sub", {"x", "mean"}, {"d"}},
                     {"Pow", {"d", "two"}, {"t"}},
                     {"ReduceMean", {"t", "axes"}, {"t"}},
                     {"Add", {"t", "epsilon"}, {"t"}},
                     {"Sqrt", {"t"}, {"t"}},
                     {"Div", {"d", "t"}, {"t"}},
                     {"Mul", {"t", "scale"}, {"t"}},
                     {"Add", {"t", "bias"}, {"y"}}},
                    {{"x", RandomFloats({4, 4})}},
                    {{"axes", Int64s({1}, {1})},
                     {"two", Float(2)},
                     {"epsilon", Float(0.1F)},
                     {"scale", RandomFloats({4})},
                     {"bias", RandomFloats({4})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Expand", "LayerNormalization"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithConstant(twins, "axes", Int64s({1}, {0})))), Contains("Sqrt"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithConstant(twins, "two", Float(4)))), Contains("Sqrt"));
  EXPECT_THAT(ExpectTwinsAgree(WithConstant(twins, "bias", RandomFloats({2, 1, 4}))), Contains("Add"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 0, {"ReduceMean", {"x", "axes"}, {"mean"}, {{"keepdims", int64_t{0}}}})),
              testing::AllOf(Contains("ReduceMean"), testing::Not(Contains("LayerNormalization"))));
  twins.feeds["x"] = RandomFloats({3, 1});
  ExpectTwinsAgree(twins);
}

TEST(Idioms, RmsNormMayMultiplyByAReciprocal) {
  const TwinCase twins = {{{"Cast", {"x"}, {"wide"}, {{"to", static_cast<int64_t>(DType::kFloat32)}}},
                           {"Pow", {"wide", "two"}, {"t"}},
                           {"ReduceMean", {"t", "axes"}, {"t"}},
                           {"Add", {"t", "epsilon"}, {"t"}},
                           {"Sqrt", {"t"}, {"root"}},
                           {"Div", {"one", "root"}, {"t"}},
                           {"Mul", {"x", "t"}, {"t"}},
                           {"Mul", {"scale", "t"}, {"y"}}},
                          {{"x", RandomFloats({7, 1100})}},
                          {{"axes", Int64s({1}, {-1})},
                           {"one", Float(1)},
                           {"two", Float(2)},
                           {"epsilon", Float(0.1F)},
                           {"scale", RandomFloats({1100})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Expand", "RMSNormalization"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 5, {"Reciprocal", {"root"}, {"t"}})), Contains("RMSNormalization"));
  EXPECT_THAT(ExpectTwinsAgree(WithConstant(twins, "one", Float(3))), Contains("Sqrt"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithOp(twins, 0, {"Negative", {"x"}, {"wide"}}))), Contains("Sqrt"));
}

TEST(Idioms, OnlyACastToTheSameTypeGoes) {
  const auto cast = [](DType to) {
    return TwinCase{{{"Cast", {"x"}, {"t"}, {{"to", static_cast<int64_t>(to)}}},
                     {"CastLike", {"t", "x"}, {"t"}},
                     {"Abs", {"t"}, {"y"}}},
                    {{"x", RandomFloats({5}, -9, 9)}}};
  };
  EXPECT_THAT(ExpectTwinsAgree(cast(DType::kFloat32)), ElementsAre("Abs"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(cast(DType::kInt32))), ElementsAre("Cast", "CastLike", "Abs"));
}

TEST(Idioms, AnActivationJoinsItsProductAcrossAReshape) {
  const TwinCase twins = {{{"FC", {"x", "w"}, {"flat"}}, {"Reshape", {"flat", "shape"}, {"t"}}, {"Gelu", {"t"}, {"y"}}},
                          {{"x", RandomFloats({6, 5})}},
                          {{"w", RandomFloats({7, 5})}, {"shape", List({2, 3, 7})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedFC", "Reshape"));
  EXPECT_THAT(ExpectTwinsAgree(Fetching(twins, "flat")), Contains("Gelu"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 2, {"Softmax", {"t"}, {"y"}})),
              ElementsAre("PackedFC", "Reshape", "Softmax"));
}

TEST(Idioms, AFlattenedSoftmaxNeedsTheLastAxis) {
  const TwinCase twins = {{{"Flatten", {"x"}, {"t"}, {{"axis", int64_t{2}}}},
                           {"Softmax", {"t"}, {"t"}},
                           {"Shape", {"x"}, {"shape"}},
                           {"Reshape", {"t", "shape"}, {"y"}}},
                          {{"x", RandomFloats({2, 3, 4})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Softmax"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithOp(twins, 0, {"Flatten", {"x"}, {"t"}}))), Contains("Flatten"));
}

}  // namespace
}  // namespace caffe2_lite
