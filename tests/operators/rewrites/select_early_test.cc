#include "tests/operators/literals.h"
#include "tests/operators/rewrites/variants.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;

// A gated feed-forward block with a residual, of which one token is kept.
TwinCase OneTokenOfABlock() {
  const Args last_axis = {{"axis", int64_t{-1}}};
  return {{{"LayerNormalization", {"x", "scale"}, {"normal"}, {{"axis", int64_t{2}}}},
           {"FC", {"normal", "gate_w"}, {"gate"}, last_axis},
           {"FC", {"normal", "up_w"}, {"up"}, last_axis},
           {"Mul", {"gate", "up"}, {"t"}},
           {"Add", {"x", "t"}, {"sum"}},
           {"Gather", {"sum", "index"}, {"y"}, {{"axis", int64_t{1}}}}},
          {{"x", RandomFloats({2, 5, 6})}, {"z", RandomFloats({2, 1, 6})}},
          {{"scale", RandomFloats({6})},
           {"gate_w", RandomFloats({6, 6})},
           {"up_w", RandomFloats({6, 6})},
           {"index", Int(3)},
           {"one", List({1})},
           {"end", List({kMax64})}}};
}

TEST(SelectEarly, GoesBeforeAWholeBlock) {
  const TwinCase twins = OneTokenOfABlock();
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Gather", "LayerNormalization", "GatedFC", "Add"));
  EXPECT_EQ(ExpectTwinsAgree(WithConstant(twins, "index", Int64s({1, 1}, {-1}))).front(), "Gather");
  EXPECT_EQ(ExpectTwinsAgree(WithOp(twins, 5, {"Slice", {"sum", "one", "end", "one"}, {"y"}})).front(), "Slice");
}

TEST(SelectEarly, PassesEachNodeOnce) {
  const Args axis = {{"axis", int64_t{1}}};
  const TwinCase twins = {{{"Negative", {"x"}, {"t"}},
                           {"Gather", {"t", "index"}, {"t"}, axis},
                           {"Abs", {"t"}, {"t"}},
                           {"Gather", {"t", "index"}, {"y"}, axis}},
                          {{"x", RandomFloats({2, 3, 4})}},
                          {{"index", Int64s({1}, {-1})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Gather", "Negative", "Abs", "Gather"));
}

TEST(SelectEarly, PassesASliceThatKeepsEverything) {
  const TwinCase twins = {
      {{"Negative", {"x"}, {"t"}},
       {"Slice", {"t", "start", "end", "axis", "step"}, {"t"}},
       {"Abs", {"t"}, {"t"}},
       {"Gather", {"t", "last"}, {"y"}, {{"axis", int64_t{-2}}}}},
      {{"x", RandomFloats({2, 4, 3})}},
      {{"start", List({0})}, {"end", List({kMax64})}, {"axis", List({1})}, {"step", List({1})}, {"last", List({-1})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Gather", "Negative", "Abs"));
  for (const char* name : {"start", "end", "step"})
    EXPECT_EQ(ExpectTwinsAgree(WithConstant(twins, name, List({2}))).front(), "Slice") << name;
}

TEST(SelectEarly, NeedsEachRowToStandAlone) {
  const TwinCase twins = OneTokenOfABlock();
  for (const TwinCase& declined :
       {Fetching(twins, "up"), Feeding(twins, "index"), WithConstant(twins, "scale", RandomFloats({5, 6})),
        WithOp(twins, 0, {"LayerNormalization", {"x", "scale"}, {"normal"}, {{"axis", int64_t{1}}}}),
        WithOp(twins, 1, {"Softmax", {"normal"}, {"gate"}, {{"axis", int64_t{1}}}}),
        WithOp(twins, 4, {"Add", {"z", "t"}, {"sum"}}),
        WithOp(twins, 5, {"Gather", {"sum", "index"}, {"y"}, {{"axis", int64_t{2}}}})}) {
    EXPECT_EQ(ExpectTwinsAgree(declined).back(), "Gather");
  }
}

}  // namespace
}  // namespace caffe2_lite
