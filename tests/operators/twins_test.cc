// ExpectTwinsAgree must not pass by comparing the plain path with itself.
#include "tests/operators/twins.h"

#include <gtest/gtest-spi.h>

namespace caffe2_lite {
namespace {

TEST(Twins, NeedARewriteOfSeveralOperators) {
  // Both have tuned kernels, which do not make up for the rewrite.
  const TwinCase twins = {{{"Sigmoid", {"z"}, {"t"}}, {"Mul", {"t", "x"}, {"y"}}},
                          {{"x", RandomFloats({9})}, {"z", RandomFloats({9})}}};
  EXPECT_NONFATAL_FAILURE(ExpectTwinsAgree(twins), "no rewrite changed Sigmoid, Mul");
  ExpectTwinsAgree(NearMiss(twins));
}

TEST(Twins, NeedATunedKernelOfOneOperator) {
  if (!CanSeeVectorFunctions()) GTEST_SKIP() << "the build has one instruction set";
  TwinCase twins = {{{"Softmax", {"x"}, {"y"}}}, {{"x", RandomFloats({3, 9})}}};
  ExpectTwinsAgree(twins);
  twins.feeds["x"] = Tensor(DType::kFloat64, {3, 9});
  EXPECT_NONFATAL_FAILURE(ExpectTwinsAgree(twins), "no tuned kernel was chosen for Softmax");
}

TEST(Twins, NeedTheRewriteThatTheyName) {
  TwinCase twins = {{{"Abs", {"x"}, {"a"}}, {"Abs", {"x"}, {"b"}}, {"Mul", {"a", "b"}, {"y"}}},
                    {{"x", RandomFloats({9})}}};
  twins.rewrite = "merge-identical";
  ExpectTwinsAgree(twins);
  EXPECT_NONFATAL_FAILURE(ExpectTwinsAgree(NearMiss(twins)), "merge-identical fired");
  twins.ops[1] = {"Copy", {"x"}, {"b"}};
  EXPECT_NONFATAL_FAILURE(ExpectTwinsAgree(twins), "merge-identical never fired");
}

}  // namespace
}  // namespace caffe2_lite
