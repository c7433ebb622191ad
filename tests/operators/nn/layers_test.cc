// The plain layers and RecurrentNetwork, on values worked out by hand and on bad input.
#include "tests/operators/literals.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(FC, SplitsXAtTheAxis) {
  const Tensor w = Floats({2, 2}, {1, 10, -1, 0});
  EXPECT_THAT(RunOp("FC", {Iota({2, 1, 2}), w, List<float>({100, 200})}),
              TensorEq(Floats({2, 2}, {110, 200, 132, 198})));
  EXPECT_THAT(RunOp("FCTransposed", {Iota({2, 1, 2}), w}, {{"axis", int64_t{-1}}}),
              TensorEq(Floats({2, 1, 2}, {-1, 0, -1, 20})));
  EXPECT_THAT(ErrorOf([&] { RunOp("FC", {Iota({2, 3}), w}); }), HasSubstr("input size of 3"));
  EXPECT_THAT(ErrorOf([&] { RunOp("FC", {Iota({2, 2}), w, Iota({3})}); }), HasSubstr("B must have shape [2]"));
}

TEST(BatchMatMul, TakesVectorsEmptySumsAndOtherTypes) {
  EXPECT_THAT(RunOp("BatchMatMul", {Iota({3}), Iota({3})}), TensorEq(Float(5)));
  EXPECT_THAT(RunOp("BatchMatMul", {Iota({2}), Iota({2, 2, 1})}), TensorEq(Floats({2, 1}, {1, 3})));
  EXPECT_THAT(RunOp("BatchMatMul", {Iota({1, 0}), Iota({0, 2})}), TensorEq(Floats({1, 2}, {0, 0})));
  EXPECT_THAT(RunOp("BatchMatMul", {List({kMax64, -3}), List({2, 5})}), TensorEq(Int(-17)));
  EXPECT_THAT(RunOp("BatchMatMul", {List<double>({1e100, 1}), List<double>({2, 3})}),
              TensorEq(Tensor::FromValues<double>({}, {2e100})));
  EXPECT_THAT(RunOp("BatchMatMul", {Halves({1, 2}), Halves({3, 4})}), TensorEq(Halves({11}).Reshaped({})));
  EXPECT_THAT(ErrorOf([] { RunOp("BatchMatMul", {Iota({2, 3}), Iota({2, 3})}); }), HasSubstr("3 columns"));
}

TEST(Conv, PadsStridesAndDilates) {
  const Args args = {{"pads", Shape{2, 1}}, {"strides", Shape{2}}, {"dilations", Shape{2}}};
  EXPECT_THAT(
      RunOp("Conv", {Floats({1, 1, 4}, {1, 2, 3, 4}), Floats({1, 1, 2}, {10, 1}), List<float>({0.5})}, args, kPlain),
      TensorEq(Floats({1, 1, 3}, {1.5, 13.5, 30.5})));
}

TEST(Conv, RefusesWindowsThatMakeNoSense) {
  const auto error = [](const Args& args) {
    return ErrorOf([&] { RunOp("Conv", {Iota({1, 2, 3}), Iota({2, 2, 2})}, args); });
  };
  EXPECT_THAT(error({{"dilations", Shape{3}}}), HasSubstr("the window spans 4"));
  EXPECT_THAT(error({{"kernel_shape", Shape{3}}}), HasSubstr("kernel_shape is [3]"));
  EXPECT_THAT(error({{"pads", Shape{1}}}), HasSubstr("needs 2 values"));
  EXPECT_THAT(error({{"pads", Shape{-1, 0}}}), HasSubstr("pads is [-1,0]"));
  EXPECT_THAT(error({{"pads", Shape{1, 1}}, {"auto_pad", "VALID"}}), HasSubstr("auto_pad"));
  EXPECT_THAT(error({{"strides", Shape{kMax64}}}), HasSubstr("strides"));
}

TEST(ConvTranspose, OverlapsAndExtendsTheEnd) {
  const OpInputs inputs = {Floats({1, 1, 2}, {1, 10}), Floats({1, 1, 3}, {1, 2, 3})};
  EXPECT_THAT(RunOp("ConvTranspose", inputs, {{"strides", Shape{2}}, {"output_shape", Shape{6}}}, kPlain),
              TensorEq(Floats({1, 1, 6}, {1, 2, 13, 20, 30, 0})));
  EXPECT_THAT(ErrorOf([&] { RunOp("ConvTranspose", inputs, {{"output_padding", Shape{1}}}); }),
              HasSubstr("output_padding"));
}

TEST(MaxPool, GivesIndicesIntoTheWholeTensor) {
  const Tensor x = Floats({1, 2, 2, 2}, {0, 5, 5, 0, 0, 0, kNaN, 9});
  const std::vector<Tensor> by_row = RunOpOutputs(2, "MaxPool", {x}, {{"kernel_shape", Shape{2, 2}}});
  EXPECT_THAT(by_row, ElementsAre(TensorNear(Floats({1, 2, 1, 1}, {5, kNaN})), TensorEq(Int64s({1, 2, 1, 1}, {1, 6}))));
  EXPECT_THAT(RunOpOutputs(2, "MaxPool", {x}, {{"kernel_shape", Shape{2, 2}}, {"storage_order", int64_t{1}}})[1],
              TensorEq(Int64s({1, 2, 1, 1}, {2, 5})));
}

TEST(LayerNormalization, BroadcastsItsParametersAndGivesItsStatistics) {
  const Tensor x = Floats({2, 2}, {1e6, 1e6 + 2, 4, 0});
  EXPECT_THAT(RunOpOutputs(3, "LayerNormalization", {x, Floats({2, 1}, {1, 3}), Float(1)}, {{"epsilon", 0.F}}),
              ElementsAre(TensorNear(Floats({2, 2}, {0, 2, 4, -2})), TensorNear(Floats({2, 1}, {1e6 + 1, 2})),
                          TensorNear(Floats({2, 1}, {1, 0.5}))));
  EXPECT_THAT(RunOp("LayerNormalization", {x, Floats({2, 1}, {1, 3})}), TensorNear(Floats({2, 2}, {-1, 1, 3, -3})));
}

// A running sum, whose step net also reads the outer blob `weight`.
std::vector<Tensor> RunningSum(const TensorMap& feeds, int64_t reverse) {
  const Net step = {.name = "step",
                    .ops = {{"Mul", {"x_t", "weight"}, {"t"}}, {"Add", {"t", "sum"}, {"next"}}},
                    .inputs = {"x_t", "sum"},
                    .outputs = {"next"}};
  const Args args = {
      {"step_net", std::make_shared<const Net>(step)}, {"hidden_size", int64_t{1}}, {"reverse", reverse}};
  const Net net = {.name = "n",
                   .ops = {{"RecurrentNetwork", {"x", "lengths", "start"}, {"y", "last"}, args}},
                   .outputs = {"y", "last"}};
  return CompiledNet(net, feeds).Run(feeds);
}

TEST(RecurrentNetwork, StandsStillBeyondEachSamplesLength) {
  TensorMap feeds = {{"x", Floats({2, 3, 1}, {1, 2, 3, 4, 5, 6})},
                     {"lengths", Int32s({3}, {2, 1, 0})},
                     {"start", Floats({3, 1}, {100, 200, 300})},
                     {"weight", Float(2)}};
  const auto last = TensorEq(Floats({3, 1}, {110, 204, 300}));
  EXPECT_THAT(RunningSum(feeds, 0), ElementsAre(TensorEq(Floats({2, 3, 1}, {102, 204, 0, 110, 0, 0})), last));
  EXPECT_THAT(RunningSum(feeds, 1), ElementsAre(TensorEq(Floats({2, 3, 1}, {110, 204, 0, 108, 0, 0})), last));

  feeds["lengths"] = Int32s({3}, {1, 3, 1});
  EXPECT_THAT(ErrorOf([&] { RunningSum(feeds, 0); }), HasSubstr("sample 1 is 3 but X has 2 steps"));
  feeds["lengths"] = Int32s({3}, {0, 0, 0});
  feeds["x"] = Iota({0, 3, 1});
  EXPECT_THAT(RunningSum(feeds, 0), ElementsAre(TensorEq(Iota({0, 3, 1})), TensorEq(feeds["start"])));
  feeds["weight"] = Iota({2});
  EXPECT_THAT(ErrorOf([&] { RunningSum(feeds, 0); }), HasSubstr("\"next\" is float32[3,2]"));
}

}  // namespace
}  // namespace caffe2_lite
