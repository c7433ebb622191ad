// Instance and group normalisation: with channels last, and as exporters spell them out.
#include "operators/rewrites/match.h"
#include "tests/operators/literals.h"
#include "tests/operators/rewrites/variants.h"

namespace caffe2_lite {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

// A normalisation of an input that is fed with its channels last, a residual and an activation.
TwinCase Normalized(const Tensor& last, int64_t groups, int64_t parameters, const char* activation = "Relu") {
  const Op norm = groups > 0 ? Op{"GroupNormalization", {"x", "scale", "bias"}, {"n"}, {{"num_groups", groups}}}
                             : Op{"InstanceNormalization", {"x", "scale", "bias"}, {"n"}};
  return {.ops = {Transpose("last", "x", ToChannelsFirst(last.rank())),
                  norm,
                  {"Add", {"n", "x"}, {"t"}},
                  {activation, {"t"}, {"y"}}},
          .feeds = {{"last", last}},
          .constants = {{"scale", RandomFloats({parameters})}, {"bias", RandomFloats({parameters})}}};
}

TEST(ChannelsLastNormalization, AgreesOnOddAndEmptySizes) {
  for (const Shape& shape :
       {Shape{2, 7, 6}, {1, 1, 18}, {3, 9, 15, 33}, {2, 4001, 21}, {0, 5, 6}, {2, 0, 6}, {1, 3, 2, 5, 3}}) {
    SCOPED_TRACE(StrCat(shape));
    const Tensor x = RandomFloats(shape);
    EXPECT_THAT(ExpectTwinsAgree(Normalized(x, 0, shape.back())),
                ElementsAre("ChannelsLastInstanceNormalization", "Transpose"));
    for (const int64_t parameters : {int64_t{3}, shape.back()}) {
      EXPECT_THAT(ExpectTwinsAgree(Normalized(x, 3, parameters, "Tanh")),
                  ElementsAre("ChannelsLastGroupNormalization", "Transpose"));
    }
  }
}

TEST(ChannelsLastNormalization, KeepsTheVarianceUnderALargeMean) {
  TwinCase twins = Normalized(RandomFloats({1, 3001, 12}, 9999, 10001), 4, 12);
  twins.outputs = {"n"};
  ExpectTwinsAgree(twins);
}

TEST(ChannelsLastNormalization, KeepsAnOutlierInsideItsGroup) {
  for (const float value : {kNaN, kInf, 1e9F, 1e25F}) {
    Tensor x = RandomFloats({2, 300, 12});
    x.mutable_data<float>()[150 * 12 + 5] = value;
    ExpectTwinsAgree(Normalized(x, 4, 12, "Tanh"));
  }
}

// As PyTorch exports GroupNorm, after a layer that tells the number of channels.
TwinCase ReshapedGroups(const Shape& grouped) {
  return {.ops = {{"Conv", {"input", "w"}, {"x"}},
                  {"Reshape", {"x", "grouped"}, {"g"}},
                  {"InstanceNormalization", {"g", "ones", "zeros"}, {"n"}},
                  {"Shape", {"x"}, {"shape"}},
                  {"Reshape", {"n", "shape"}, {"r"}},
                  {"Mul", {"r", "scale"}, {"m"}},
                  {"Add", {"m", "bias"}, {"y"}}},
          .feeds = {{"input", RandomFloats({2, 3, 4, 12})}},
          .constants = {{"w", RandomFloats({12, 3, 1, 1})},
                        {"grouped", Tensor::FromValues({3}, grouped)},
                        {"ones", RandomFloats({grouped[1]})},
                        {"zeros", RandomFloats({grouped[1]})},
                        {"scale", RandomFloats({12, 1, 1})},
                        {"bias", RandomFloats({1, 12, 1, 1})}},
          .rewrite = "fuse-group-norm"};
}

TEST(FuseGroupNorm, TakesTheScaleAndTheBiasToo) {
  EXPECT_THAT(ExpectTwinsAgree(ReshapedGroups({0, 4, -1})),
              ElementsAre("Transpose", "ChannelsLastConv", "ChannelsLastGroupNormalization", "Transpose"));
}

TEST(FuseGroupNorm, DeclinesGroupsThatAreNotWholeChannelsOfASample) {
  ExpectTwinsAgree(NearMiss(ReshapedGroups({0, 8, -1})));
  ExpectTwinsAgree(NearMiss(ReshapedGroups({1, 4, -1})));
}

TEST(FoldIntoGroupNorm, DeclinesAnotherAxisOrAFetchedResult) {
  TwinCase twins = ReshapedGroups({0, 4, -1});
  twins.rewrite = "fold-into-group-norm";
  ExpectTwinsAgree(twins);
  ExpectTwinsAgree(NearMiss(WithConstant(twins, "scale", RandomFloats({12}))));
  ExpectTwinsAgree(NearMiss(Fetching(twins, "r")));
}

// AdaIN, whose scale [N,C,1] is computed.
TwinCase Adaptive(const Tensor& last, int64_t axis = 2) {
  return {.ops = {Transpose("last", "x", {0, 2, 1}),
                  {"ReduceMean", {"x", "axes"}, {"mean"}},
                  {"Sub", {"x", "mean"}, {"centred"}},
                  {"Mul", {"centred", "centred"}, {"square"}},
                  {"ReduceMean", {"square", "axes"}, {"variance"}},
                  {"Add", {"variance", "epsilon"}, {"sum"}},
                  {"Sqrt", {"sum"}, {"deviation"}},
                  {"Div", {"centred", "deviation"}, {"unit"}},
                  {"ExpandDims", {"style", "two"}, {"scale"}},
                  {"Mul", {"scale", "unit"}, {"scaled"}},
                  Transpose("scaled", "y", {0, 2, 1})},
          .feeds = {{"last", last}, {"style", RandomFloats({last.shape()[0], last.shape()[2]})}},
          .constants = {{"axes", Tensor::FromValues({1}, Shape{axis})},
                        {"two", Tensor::FromValues({1}, Shape{2})},
                        {"epsilon", RandomFloats({}, 1e-5F, 2e-5F)}},
          .outputs = {"y", "mean", "variance"},
          .rewrite = "fuse-moments"};
}

TEST(FuseMoments, AgreesOnOddAndEmptySizesAndOutliers) {
  for (const Shape& shape : {Shape{2, 1, 5}, {2, 131, 19}, {1, 5000, 17}, {0, 3, 4}, {2, 0, 4}})
    EXPECT_THAT(ExpectTwinsAgree(Adaptive(RandomFloats(shape))), Not(Contains("ReduceMean")));
  for (const float value : {kNaN, -kInf, 1e9F}) {
    Tensor x = RandomFloats({1, 300, 9});
    x.mutable_data<float>()[200 * 9 + 4] = value;
    ExpectTwinsAgree(Adaptive(x));
  }
}

TEST(FuseMoments, DeclinesAnotherAxisOrAnotherProduct) {
  const Tensor x = RandomFloats({2, 7, 5});
  ExpectTwinsAgree(NearMiss(Adaptive(x, 1)));
  ExpectTwinsAgree(NearMiss(WithOp(Adaptive(x), 3, {"Mul", {"x", "x"}, {"square"}})));
}

TEST(SinkTranspose, PassesAnOperandWhoseElementsWouldNotMove) {
  TwinCase twins = {.ops = {Transpose("last", "x", {0, 2, 1}),
                            {"ExpandDims", {"gate", "axis"}, {"wide"}},
                            {"Mul", {"wide", "x"}, {"t"}},
                            Transpose("t", "y", {0, 2, 1})},
                    .feeds = {{"last", RandomFloats({2, 5, 5})}, {"gate", RandomFloats({2, 5})}},
                    .rewrite = "sink-transpose"};
  for (const int64_t axis : {1, 2}) ExpectTwinsAgree(WithConstant(twins, "axis", Tensor::FromValues({1}, Shape{axis})));
  ExpectTwinsAgree(NearMiss(WithConstant({.ops = twins.ops,
                                          .feeds = {{"last", RandomFloats({2, 5, 5})}, {"gate", RandomFloats({5, 5})}},
                                          .rewrite = twins.rewrite},
                                         "axis", Tensor::FromValues({1}, Shape{0}))));
}

TEST(SinkTranspose, EndsWhereOneChannelMeetsAFeed) {
  ExpectTwinsAgree({{{"Conv", {"x", "v"}, {"h"}}, {"Conv", {"h", "w"}, {"r"}}, {"Add", {"r", "x"}, {"y"}}},
                    {{"x", RandomFloats({1, 1, 5, 7})}},
                    {{"v", RandomFloats({16, 1, 1, 1})}, {"w", RandomFloats({1, 16, 1, 1})}}});
}

TEST(SinkTranspose, EndsWhereEveryOperandMayMoveOrStay) {
  const auto axes = [](int64_t axis) { return Tensor::FromValues({1}, Shape{axis}); };
  const std::vector<Shape> perms = {{0, 2, 1}, {1, 0, 2}, {2, 0, 1}, {1, 2, 0}, {2, 1, 0}};
  for (int round = 0; round < 225; ++round) {
    ExpectTwinsAgree(NearMiss({{{"ExpandDims", {"a", "i"}, {"c"}},
                                {"ExpandDims", {"b", "j"}, {"d"}},
                                Transpose("c", "e", perms[round % 5]),
                                Transpose("d", "f", perms[round / 5 % 5]),
                                {"Sub", {"e", "f"}, {"y"}}},
                               {{"a", RandomFloats({2, 2})}, {"b", RandomFloats({2, 2})}},
                               {{"i", axes(round / 25 % 3)}, {"j", axes(round / 75)}}}));
  }
}

}  // namespace
}  // namespace caffe2_lite
