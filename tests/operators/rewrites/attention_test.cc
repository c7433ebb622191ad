// The attention rewrites on against off, with the near misses that they must decline.
#include "tests/operators/literals.h"
#include "tests/operators/rewrites/variants.h"

namespace caffe2_lite {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

// Checks the results, and returns the types of the kernels that run. A view that is read through is not among them.
std::vector<std::string> Kernels(const TwinCase& twins) {
  ExpectTwinsAgree(twins);
  return CompiledNet({.name = "kernels", .ops = twins.ops, .outputs = twins.outputs}, twins.feeds, twins.constants)
      .KernelTypes(twins.feeds);
}

// Appends the attention from q, k and v, each [..., steps, size], to `y`.
TwinCase Attending(TwinCase twins, const std::string& y = "y") {
  twins.ops.insert(twins.ops.end(), {{"BatchMatMul", {"q", "k"}, {"t"}, {{"trans_b", int64_t{1}}}},
                                     {"Softmax", {"t"}, {"t"}},
                                     {"BatchMatMul", {"t", "v"}, {y}}});
  return twins;
}

Args Axis(int64_t axis) { return {{"axis", axis}}; }

TEST(FuseAttention, ReadsAndWritesThroughTransposes) {
  const TwinCase twins = {{Transpose("x", "q", {0, 2, 1, 3}),
                           Transpose("z", "k", {0, 2, 3, 1}),
                           Transpose("z", "v", {0, 2, 1, 3}),
                           {"BatchMatMul", {"q", "k"}, {"scores"}},
                           {"Div", {"scores", "root"}, {"t"}},
                           {"Softmax", {"t"}, {"weights"}},
                           {"BatchMatMul", {"weights", "v"}, {"t"}},
                           Transpose("t", "y", {0, 2, 1, 3})},
                          {{"x", RandomFloats({2, 5, 3, 5})}, {"z", RandomFloats({2, 5, 3, 5})}},
                          {{"root", Float(2)}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("FusedAttention"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 0, Transpose("x", "q", {0, 2, 3, 1}))), ElementsAre("FusedAttention"));
  EXPECT_THAT(ExpectTwinsAgree(WithOp(twins, 7, Transpose("t", "y", {0, 3, 1, 2}))),
              ElementsAre("FusedAttention", "Transpose"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithOp(twins, 5, {"Softmax", {"t"}, {"weights"}, {{"axis", int64_t{2}}}}))),
              Contains("Softmax"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(Fetching(twins, "weights"))), Contains("Softmax"));
  EXPECT_THAT(ExpectTwinsAgree(NearMiss(Fetching(twins, "scores"))), Contains("Softmax"));
}

// As nn.MultiheadAttention does it, with the steps before the batch, and the batch and the heads merged for a while.
TEST(FuseAttention, ReadsThePartsOfOneProjection) {
  TwinCase twins = {{{"Reshape", {"x", "thirds"}, {"t"}}, Transpose("t", "parts", {2, 0, 1, 3})},
                    {{"x", RandomFloats({7, 2, 3 * 12})}},
                    {{"thirds", List({7, 2, 3, 12})},
                     {"merged", List({7, 6, 4})},
                     {"apart", List({2, 3, 7, 4})},
                     {"q_index", Int(0)},
                     {"k_index", Int(1)},
                     {"v_index", Int(-1)}}};
  for (const std::string name : {"q", "k", "v"}) {
    twins.ops.insert(twins.ops.end(), {{"Gather", {"parts", name + "_index"}, {"t"}},
                                       {"Reshape", {"t", "merged"}, {"t"}},
                                       Transpose("t", "t", {1, 0, 2}),
                                       {"Reshape", {"t", "apart"}, {name}}});
  }
  twins = Attending(twins);
  EXPECT_THAT(Kernels(twins), ElementsAre("FusedAttention"));
  EXPECT_THAT(Kernels(Fetching(twins, "parts")), ElementsAre("Transpose", "FusedAttention"));
  EXPECT_THAT(Kernels(Feeding(twins, "k_index")), Contains("Gather"));
  // The steps are then no longer evenly spaced.
  EXPECT_THAT(Kernels(WithConstant(twins, "apart", List({2, 1, 21, 4}))), Contains("ViewSource"));
  EXPECT_THAT(ErrorOf([&] { Kernels(WithConstant(twins, "v_index", Int(3))); }), HasSubstr("out of range"));
}

TEST(FuseAttention, ReadsThroughSplitsSlicesAndRepeatedHeads) {
  const TwinCase twins = Attending({{{"Split", {"x", "sizes"}, {"q", "", "kv"}, Axis(1)},
                                     {"ExpandDims", {"kv", "two"}, {"t"}},
                                     {"Expand", {"t", "groups"}, {"t"}},
                                     {"Reshape", {"t", "heads"}, {"v"}},
                                     {"Slice", {"v", "last", "first", "two", "last"}, {"k"}}},
                                    {{"x", RandomFloats({2, 9, 21, 5})}},
                                    {{"sizes", List({6, 1, 2})},
                                     {"two", List({2})},
                                     {"groups", List({1, 1, 3, 1, 1})},
                                     {"heads", List({2, 6, 21, 5})},
                                     {"last", List({-1})},
                                     {"first", List({kMin64})}}});
  EXPECT_THAT(Kernels(twins), ElementsAre("FusedAttention"));
  EXPECT_THAT(Kernels(WithOp(twins, 4, {"Slice", {"v", "last", "first", "last", "last"}, {"k"}})),
              ElementsAre("FusedAttention"));
  // The heads are made of two loops, which a Slice cannot follow.
  EXPECT_THAT(Kernels(WithConstant(WithOp(twins, 4, {"Slice", {"v", "last", "first", "one", "last"}, {"k"}}), "one",
                                   List({1}))),
              Contains("Slice"));
}

TEST(FuseAttention, FindsItAmongHalves) {
  const Tensor x = RunOp("Cast", {RandomFloats({2, 9, 12})}, {{"to", static_cast<int64_t>(DType::kFloat16)}});
  TwinCase twins = Attending({{{"Split", {"x"}, {"t", "k", "v"}, Axis(-1)}, {"Mul", {"t", "factor"}, {"q"}}},
                              {{"x", x}},
                              {{"factor", Halves({0.5})}}});
  twins.tolerance = 1e-3;  // The results may round to neighbouring halves.
  EXPECT_THAT(Kernels(twins),
              ElementsAre("Split", "WidenHalves", "WidenHalves", "WidenHalves", "FusedAttention", "NarrowHalves"));
}

TEST(FuseAttention, TakesInFactorsThatAreKnownWhenPreparing) {
  const TwinCase twins = Attending({{{"Shape", {"x"}, {"t"}, {{"start", int64_t{-1}}}},
                                     {"Cast", {"t"}, {"t"}, {{"to", static_cast<int64_t>(DType::kFloat32)}}},
                                     {"Sqrt", {"t"}, {"root"}},
                                     {"Div", {"x", "root"}, {"q"}},
                                     {"Mul", {"factor", "v"}, {"k"}}},
                                    {{"x", RandomFloats({2, 6, 2})}, {"v", RandomFloats({2, 9, 2})}},
                                    {{"factor", Float(3)}}});
  EXPECT_THAT(Kernels(twins), ElementsAre("FusedAttention"));
  EXPECT_THAT(Kernels(Feeding(twins, "factor")), ElementsAre("Mul", "FusedAttention"));
  EXPECT_THAT(Kernels(WithOp(twins, 0, {"Shape", {"x"}, {"t"}, {{"start", int64_t{-2}}}})), Contains("Div"));
}

TEST(FuseAttention, WritesThroughAReshapeThatChangesNothing) {
  TwinCase twins = Attending(
      {{},
       {{"q", RandomFloats({2, 3, 6, 4})}, {"k", RandomFloats({2, 3, 5, 4})}, {"v", RandomFloats({2, 3, 5, 7})}},
       {{"other", List({3, 2, 6, 7})}}},
      "heads");
  twins.ops.insert(
      twins.ops.end(),
      {{"Shape", {"heads"}, {"shape"}}, {"Reshape", {"heads", "shape"}, {"t"}}, Transpose("t", "y", {0, 2, 1, 3})});
  EXPECT_THAT(Kernels(twins), ElementsAre("FusedAttention"));
  EXPECT_THAT(Kernels(WithOp(twins, 4, {"Reshape", {"heads", "other"}, {"t"}})), Contains("Transpose"));
  EXPECT_THAT(Kernels(Fetching(twins, "heads")), ElementsAre("FusedAttention", "Transpose"));
}

TEST(FuseAttention, TakesMasksByWhereAndTheGuardAgainstNaN) {
  for (const int64_t queries : {2, 18}) {
    std::vector<bool> seen(queries * 6);
    for (size_t i = 6; i < seen.size(); ++i) seen[i] = i % 4 != 0;  // The first query sees no key.
    const TwinCase twins = {{{"BatchMatMul", {"q", "k"}, {"t"}},
                             {"Where", {"seen", "t", "fill"}, {"t"}},
                             {"Copy", {"t"}, {"t"}},
                             {"Softmax", {"t"}, {"weights"}},
                             {"IsNaN", {"weights"}, {"nan"}},
                             {"Where", {"nan", "zero", "weights"}, {"t"}},
                             {"BatchMatMul", {"t", "v"}, {"y"}}},
                            {{"q", RandomFloats({queries, 3})},
                             {"k", RandomFloats({3, 6})},
                             {"v", RandomFloats({6, 5})},
                             {"seen", Bools({queries, 6}, seen)}},
                            {{"fill", Float(-kInf)}, {"zero", Float(0)}, {"bias", RandomFloats({6})}}};
    const TwinCase low = WithConstant(twins, "fill", Float(-3));
    const Op add_bias = {"Add", {"t", "bias"}, {"t"}};
    for (const TwinCase& fused : {twins, low, WithOp(low, 1, {"Where", {"seen", "fill", "t"}, {"t"}})})
      EXPECT_THAT(Kernels(fused), ElementsAre("Where", "FusedAttention"));
    EXPECT_THAT(Kernels(WithOp(twins, 2, add_bias)), ElementsAre("ElementwiseChain", "FusedAttention"));
    for (const TwinCase& declined :
         {WithOp(low, 2, add_bias), WithConstant(twins, "fill", Float(0)), WithConstant(twins, "zero", Float(1)),
          WithOp(low, 2, {"Scale", {"t"}, {"t"}, {{"scale", 2.F}}}), Fetching(twins, "nan"),
          Fetching(twins, "weights")})
      EXPECT_THAT(Kernels(NearMiss(declined)), Contains("Softmax"));
  }
}

// As in Swin: a bias for each head, and then a mask for each window.
TwinCase ShiftedWindows() {
  return {{{"BatchMatMul", {"q", "k"}, {"t"}, {{"trans_b", int64_t{1}}}},
           {"Add", {"t", "bias"}, {"t"}},
           {"Reshape", {"t", "windows"}, {"t"}},
           {"Add", {"t", "mask"}, {"t"}},
           {"Reshape", {"t", "heads"}, {"t"}},
           {"Softmax", {"t"}, {"weights"}},
           {"BatchMatMul", {"weights", "v"}, {"t"}},
           Transpose("t", "y", {0, 2, 1, 3})},
          {{"q", RandomFloats({6, 2, 17, 4})}, {"k", RandomFloats({6, 2, 17, 4})}, {"v", RandomFloats({6, 2, 17, 5})}},
          {{"bias", RandomFloats({2, 17, 17})},
           {"windows", List({-1, 3, 2, 17, 17})},
           {"mask", RandomFloats({3, 1, 17, 17}, -9, 0)},
           {"heads", List({-1, 2, 17, 17})}}};
}

TEST(FuseAttention, TakesMasksBetweenReshapes) {
  const TwinCase twins = ShiftedWindows();
  EXPECT_THAT(Kernels(twins), ElementsAre("ReshapedAttention"));
  EXPECT_THAT(Kernels(Feeding(twins, "bias")), ElementsAre("Expand", "Add", "ReshapedAttention"));
  EXPECT_THAT(Kernels(WithOp(twins, 1, {"Copy", {"t"}, {"t"}})), ElementsAre("ReshapedAttention"));
  EXPECT_THAT(Kernels(WithOp(twins, 3, {"Copy", {"t"}, {"t"}})), ElementsAre("ReshapedAttention"));
  EXPECT_THAT(Kernels(NearMiss(Fetching(twins, "weights"))), Contains("Softmax"));
}

TEST(FuseAttention, RunsAsWrittenIfAReshapeDoesMoreThanRegroupHeads) {
  const TwinCase twins = ShiftedWindows();
  const TwinCase flat = WithConstant(WithConstant(twins, "windows", List({-1, 289})), "mask", RandomFloats({289}));
  TwinCase stretched = WithConstant(twins, "mask", RandomFloats({2, 1, 1, 1, 17, 17}));
  stretched.feeds["v"] = RandomFloats({12, 2, 17, 5});
  const TwinCase regrouped = WithConstant(twins, "heads", List({6, 2, 17, 17}));
  TwinCase shared = regrouped;
  shared.feeds["q"] = shared.feeds["k"] = RandomFloats({3, 4, 17, 4});
  shared.constants["bias"] = RandomFloats({17, 17});
  for (const TwinCase& odd : {flat, stretched, shared}) EXPECT_THAT(Kernels(odd), Contains("Softmax"));
}

// As in DeBERTa and BART, whose heads are merged with the batch for both products.
TEST(FuseAttention, TakesAReshapeOfTheWeights) {
  const TwinCase twins = {{{"BatchMatMul", {"q", "k"}, {"t"}},
                           {"Add", {"t", "bias"}, {"t"}},
                           {"Reshape", {"t", "apart"}, {"t"}},
                           {"Where", {"seen", "t", "fill"}, {"t"}},
                           {"Softmax", {"t"}, {"weights"}},
                           {"Shape", {"weights"}, {"size"}},
                           {"Reshape", {"weights", "merged"}, {"t"}},
                           {"BatchMatMul", {"t", "v"}, {"y"}}},
                          {{"q", RandomFloats({4, 6, 5})},
                           {"k", RandomFloats({4, 5, 3})},
                           {"v", RandomFloats({4, 3, 7})},
                           {"bias", RandomFloats({4, 6, 3})},
                           {"seen", Bools({2, 1, 1, 3}, {true, false, true, false, false, false})}},
                          {{"apart", List({2, 2, 6, 3})}, {"merged", List({4, 6, 3})}, {"fill", Float(-3e38F)}},
                          {"y", "size"}};
  EXPECT_THAT(Kernels(twins), ElementsAre("Where", "ReshapedAttention"));
  EXPECT_THAT(Kernels(WithConstant(twins, "merged", List({2, 4, 3, 3}))), Contains("Softmax"));
}

// As in a conformer, whose relative positions give scores of their own.
TEST(FuseAttention, TakesAFactorAfterABias) {
  const TwinCase twins = {{{"BatchMatMul", {"q", "k"}, {"t"}},
                           {"Add", {"t", "bias"}, {"t"}},
                           {"Div", {"t", "root"}, {"t"}},
                           {"Softmax", {"t"}, {"t"}},
                           {"BatchMatMul", {"t", "v"}, {"y"}}},
                          {{"q", RandomFloats({2, 9, 5})},
                           {"k", RandomFloats({2, 5, 7})},
                           {"v", RandomFloats({2, 7, 3})},
                           {"bias", RandomFloats({2, 9, 7})}},
                          {{"root", Float(3)}}};
  EXPECT_THAT(Kernels(twins), ElementsAre("Div", "FusedAttention"));
}

TEST(ShareMaskValues, MergesMasksMadeOfEqualNumbers) {
  const TwinCase twins = {{{"Where", {"seen", "zero", "low"}, {"a"}},
                           {"Where", {"seen", "zero_again", "low_again"}, {"b"}},
                           {"Add", {"a", "b"}, {"y"}}},
                          {{"seen", Bools({2}, {true, false})}},
                          {{"zero", Float(0)}, {"low", Float(-9)}, {"zero_again", Float(0)}, {"low_again", Float(-9)}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Where", "Add"));
  for (const Tensor& other : {Float(-8), Floats({1, 1}, {-9})})
    EXPECT_THAT(ExpectTwinsAgree(NearMiss(WithConstant(twins, "low_again", other))),
                ElementsAre("Where", "Where", "Add"));
}

TEST(TakeStepsFirst, AbsorbsTheTransposesAroundAttention) {
  const TwinCase twins = {
      {Transpose("x", "q", {0, 2, 1, 3}),
       Transpose("z", "k", {0, 2, 1, 3}),
       {"Attention", {"q", "k", "v"}, {"heads", "present"}, {{"is_causal", int64_t{1}}}},
       Transpose("heads", "y", {0, 2, 1, 3})},
      {{"x", RandomFloats({2, 7, 4, 3})}, {"z", RandomFloats({2, 3, 2, 3})}, {"v", RandomFloats({2, 2, 3, 5})}}};
  EXPECT_THAT(Kernels(twins), ElementsAre("StepsFirstAttention"));
  EXPECT_THAT(Kernels(Fetching(twins, "heads")), ElementsAre("StepsFirstAttention", "Transpose"));
  EXPECT_THAT(Kernels(WithOp(twins, 1, Transpose("z", "k", {0, 2, 3, 1}))),
              ElementsAre("Transpose", "StepsFirstAttention"));
  EXPECT_THAT(Kernels(NearMiss(Fetching(twins, "present"))), Contains("Attention"));
}

TEST(AppendToCache, CopiesAPartOfAnInputOnce) {
  for (const int64_t steps : {0, 5}) {
    const TwinCase twins = {{{"Split", {"past"}, {"", "layer"}, Axis(0)},
                             {"Squeeze", {"layer", "zero"}, {"t"}},
                             {"Gather", {"t", "one"}, {"t"}},
                             {"Concat", {"t", "fresh"}, {"y"}, Axis(-2)}},
                            {{"past", RandomFloats({2, 2, 3, steps, 3})}, {"fresh", RandomFloats({3, 1, 3})}},
                            {{"zero", List({0})}, {"one", Int(1)}}};
    EXPECT_THAT(Kernels(twins), ElementsAre("AppendViews"));
    EXPECT_THAT(Kernels(NearMiss(WithOp(twins, 0, {"ReduceSum", {"past", "zero"}, {"layer"}}))), Contains("Concat"));
  }
}

}  // namespace
}  // namespace caffe2_lite
