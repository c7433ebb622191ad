// Recurrent cells and mixtures of experts under Precision::kFast.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "caffe2_lite/memory/stored_weight.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

// Rounding both operands of one product to float16 gives 2.9e-4.
constexpr double kTolerance = 4e-4;
constexpr int64_t kSteps = 6;

// An LSTM if there are four gates, and otherwise a GRU.
TwinCase Sequence(int64_t gates, int64_t batch, int64_t hidden) {
  Net step = {.name = "step", .ops = {{"FC", {"h", "w", "b"}, {"r"}}}, .inputs = {"t", "h"}, .outputs = {"h2"}};
  if (gates == 4) {
    step.inputs.emplace_back("c");
    step.outputs.emplace_back("c2");
  }
  step.ops.push_back({gates == 4 ? "LSTMUnit" : "GRUUnit", {"t", "r", step.inputs.back()}, step.outputs});
  std::vector<int64_t> lengths(batch);
  for (int64_t i = 0; i < batch; ++i) lengths[i] = kSteps - i % (kSteps + 1);
  return {.ops = {{"RecurrentNetwork",
                   {"x", "lengths", "h0"},
                   {"y", "last"},
                   {{"step_net", std::make_shared<const Net>(step)}, {"hidden_size", hidden}, {"reverse", batch % 2}}}},
          .feeds = {{"x", RandomFloats({kSteps, batch, gates * hidden})},
                    {"lengths", List(lengths)},
                    {"h0", RandomFloats({batch, hidden})}},
          .constants = {{"w", Weights({gates * hidden, hidden}, hidden)}, {"b", RandomFloats({gates * hidden})}},
          .outputs = {"y", "last"},
          .tolerance = kTolerance};
}

// The largest cell is shared by units, and the others by samples.
TEST(FastRecurrence, AgreesHoweverThreadsShareIt) {
  for (const int64_t gates : {3, 4}) {
    for (const auto& [batch, hidden] : {std::pair{1, 57}, {3, 64}, {20, 77}, {2, 270}}) {
      SCOPED_TRACE(StrCat(Shape{gates, batch, hidden}));
      ExpectFastTwinsAgree(Sequence(gates, batch, hidden));
    }
  }
}

TEST(FastRecurrence, LeavesTinyCellsExact) {
  ExpectFastTwinsAgree(NearMiss(Sequence(4, 1, 16)));
  ExpectFastTwinsAgree(NearMiss(Sequence(3, 2, 32)));
}

// On their own the other gates would suit int16, and threads that share the units take each gate on its own.
TEST(FastRecurrence, StaysExactIfOneGateDoesNotSuit) {
  constexpr int64_t kHidden = 270;
  TwinCase twins = Sequence(4, 2, kHidden);
  std::fill_n(twins.constants["w"].mutable_data<float>() + 1, kHidden - 1, 0);
  twins.constants["w"].mutable_data<float>()[0] = 1;
  ExpectFastTwinsAgree(NearMiss(twins));
}

TEST(FastRecurrence, KeepsANanInItsSample) {
  TwinCase twins = Sequence(4, 3, 70);
  twins.feeds["h0"].mutable_data<float>()[75] = kNaN;
  ExpectFastTwinsAgree(twins);
}

TEST(FastRecurrence, TheReorderedWeightsAreTheHomeOfTheOriginal) {
  TwinCase twins = Sequence(4, 1, 150);
  const Tensor original = twins.constants["w"];
  const Tensor movable = twins.constants["w"] = DerivedWeight(original);
  const Net net = {.name = "cell", .ops = twins.ops, .outputs = twins.outputs};
  CompiledNet(net, twins.feeds, twins.constants, {.precision = Precision::kFast}).Run(twins.feeds);
  ASSERT_NE(UnpackerOf(movable), nullptr);
  EXPECT_THAT(Transient(movable), TensorEq(original));
}

TEST(FastGroupedMatMul, AgreesAndGivesARowTheBitsThatItHasAlone) {
  constexpr int64_t kRows = 23;
  constexpr int64_t kInputs = 131;
  constexpr int64_t kOutputs = 597;
  std::vector<int64_t> indices(2 * kRows);
  std::ranges::generate(indices, [] { return RandomInt(0, 3); });
  TwinCase twins = {.ops = {{"GroupedMatMul", {"x", "w", "indices", "b"}, {"y"}, {{"transB", 1}}}},
                    .feeds = {{"x", RandomFloats({kRows, kInputs})}, {"indices", Int64s({kRows, 2}, indices)}},
                    .constants = {{"w", Weights({5, kOutputs, kInputs}, kInputs)}, {"b", RandomFloats({5, kOutputs})}},
                    .tolerance = kTolerance};
  twins.feeds["x"].mutable_data<float>()[5 * kInputs] = kNaN;
  ExpectFastTwinsAgree(twins);

  const auto first = [](const Tensor& tensor, int64_t count) {
    return Floats({1, count}, {tensor.data<float>(), tensor.data<float>() + count});
  };
  const auto first_result = [&](const TensorMap& feeds) {
    const Net net = {.name = "experts", .ops = twins.ops, .outputs = twins.outputs};
    return first(CompiledNet(net, feeds, twins.constants, {.precision = Precision::kFast}).Run(feeds)[0], 2 * kOutputs);
  };
  const TensorMap alone = {{"x", first(twins.feeds["x"], kInputs)},
                           {"indices", Int64s({1, 2}, {indices[0], indices[1]})}};
  EXPECT_THAT(first_result(alone), TensorEq(first_result(twins.feeds)));
}

}  // namespace
}  // namespace caffe2_lite
