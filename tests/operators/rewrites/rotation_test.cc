#include <limits>
#include <utility>

#include "tests/operators/literals.h"
#include "tests/operators/rewrites/variants.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;

TwinCase Rotating(const Shape& x, const Shape& cos, const Shape& sin, int64_t half) {
  return {.ops = {{"Slice", {"x", "zero", "half", "last"}, {"lower"}},
                  {"Slice", {"x", "start", "end", "last", "step"}, {"upper"}},
                  {"Negative", {"upper"}, {"negated"}},
                  {"Concat", {"negated", "lower"}, {"swapped"}, {{"axis", int64_t{-1}}}},
                  {"Mul", {"x", "cos"}, {"a"}},
                  {"Mul", {"swapped", "sin"}, {"b"}},
                  {"Add", {"a", "b"}, {"y"}}},
          .feeds = {{"x", RandomFloats(x)}, {"cos", RandomFloats(cos)}, {"sin", RandomFloats(sin)}},
          .constants = {{"zero", List({0})},
                        {"half", List({half})},
                        {"start", List({half})},
                        {"end", List({std::numeric_limits<int64_t>::max()})},
                        {"last", List({-1})},
                        {"step", List({1})}},
          .rewrite = "fuse-rotation"};
}

TEST(FuseRotation, AgreesUnderEveryBroadcastAndCut) {
  struct Case {
    Shape x, cos, sin;
    int64_t half;
  };
  for (const auto& [x, cos, sin, half] : std::vector<Case>{{{2, 9, 70, 64}, {2, 1, 70, 64}, {1, 1, 70, 64}, 32},
                                                           {{3, 21}, {21}, {3, 1}, 10},
                                                           {{21}, {}, {2, 3, 21}, -4},
                                                           {{3, 1}, {5}, {5}, 0},
                                                           {{3, 1}, {5}, {1}, 1},
                                                           {{2, 6}, {6}, {6}, 99},
                                                           {{0, 6}, {6}, {6}, 3}}) {
    SCOPED_TRACE(StrCat(x, cos, sin, half));
    EXPECT_THAT(ExpectTwinsAgree(Rotating(x, cos, sin, half)), ElementsAre("RotateHalves"));
  }
}

TEST(FuseRotation, KeepsANanInItsPair) {
  TwinCase twins = Rotating({2, 20}, {20}, {20}, 10);
  twins.feeds["x"].mutable_data<float>()[3] = kNaN;
  twins.feeds["x"].mutable_data<float>()[35] = kInf;
  ExpectTwinsAgree(WithOp(WithOp(twins, 6, {"Add", {"b", "a"}, {"y"}}), 4, {"Mul", {"cos", "x"}, {"a"}}));
}

TEST(RotateBeforeTransposing, LetsTheProductReadThroughTheTransposes) {
  TwinCase twins = Rotating({2, 3, 5, 6}, {2, 1, 5, 6}, {1, 1, 5, 6}, 3);
  const std::vector<Op> rotation = std::exchange(twins.ops, {});
  twins.feeds.erase("x");
  for (const std::string name : {"q", "k"}) {
    twins.feeds["steps_first_" + name] = RandomFloats({2, 5, 3, 6});
    twins.ops.push_back(Transpose("steps_first_" + name, "x", {0, 2, 1, 3}));
    twins.ops.insert(twins.ops.end(), rotation.begin(), rotation.end());
    twins.ops.back().outputs = {name};
  }
  twins.ops.push_back({"BatchMatMul", {"q", "k"}, {"y"}, {{"trans_b", int64_t{1}}}});
  twins.rewrite = "rotate-before-transposing";
  ExpectTwinsAgree(twins);
  ExpectTwinsAgree(NearMiss(Fetching(twins, "k")));
  twins.feeds["cos"] = RandomFloats({5, 6});
  ExpectTwinsAgree(NearMiss(twins));
}

TEST(FuseRotation, DeclinesOtherCutsAndKeptParts) {
  const TwinCase twins = Rotating({8, 8}, {8}, {8}, 4);
  ExpectTwinsAgree(NearMiss(Fetching(twins, "swapped")));
  ExpectTwinsAgree(NearMiss(WithConstant(WithConstant(twins, "start", List({0})), "step", List({2}))));
  ExpectTwinsAgree(NearMiss(WithConstant(WithConstant(twins, "start", List({3})), "end", List({7}))));
  ExpectTwinsAgree(NearMiss(WithOp(twins, 4, {"Mul", {"sin", "cos"}, {"a"}})));
  ExpectTwinsAgree(NearMiss(WithOp(WithConstant(twins, "last", List({0})), 3,
                                   {"Concat", {"negated", "lower"}, {"swapped"}, {{"axis", int64_t{0}}}})));
}

}  // namespace
}  // namespace caffe2_lite
