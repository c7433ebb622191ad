#include <memory>

#include "tests/operators/cuda/on_gpu.h"

namespace caffe2_lite {
namespace {

using enum DType;

using GpuRecurrent = GpuTest;

enum class Kind : uint8_t { kLstm, kGru, kRnn };

// Five steps, from given states, with a length for each sample.
GpuCase Sequence(Kind kind, DType dtype, int64_t batch, int64_t hidden, bool reverse) {
  const int64_t columns = hidden * (kind == Kind::kLstm ? 4 : kind == Kind::kGru ? 3 : 1);
  Net step = {.name = "step", .ops = {{"FC", {"h", "w", "b"}, {"r"}}}, .inputs = {"t", "h"}, .outputs = {"h2"}};
  Op loop = {"RecurrentNetwork", {"x", "lengths", "h0"}, {"y", "last_h"}};
  if (kind == Kind::kLstm) {
    step.inputs.emplace_back("c");
    step.outputs.emplace_back("c2");
    step.ops.push_back({"LSTMUnit", {"t", "r", "c"}, step.outputs});
    loop.outputs.emplace_back("last_c");
  } else if (kind == Kind::kGru) {
    step.ops.push_back({"GRUUnit", {"t", "r", "h"}, step.outputs});
  } else {
    step.ops.insert(step.ops.end(), {{"Add", {"t", "r"}, {"sum"}}, {"Tanh", {"sum"}, step.outputs}});
  }
  loop.args = {{"step_net", std::make_shared<const Net>(step)}, {"hidden_size", hidden}, {"reverse", int64_t{reverse}}};
  const float bound = 1 / static_cast<float>(hidden);
  return {{loop},
          {{"x", As(dtype, RandomFloats({5, batch, columns}))},
           {"lengths", RandomInts(reverse ? kInt32 : kInt64, {batch}, batch > 1 ? 0 : 3, 5)},
           {"h0", As(dtype, RandomFloats({batch, hidden}))}},
          {{"w", As(dtype, RandomFloats({columns, hidden}, -bound, bound))}, {"b", As(dtype, RandomFloats({columns}))}},
          loop.outputs};
}

TEST_F(GpuRecurrent, Cells) {
  for (const DType dtype : {kFloat32, kFloat16}) {
    const auto gates = [&](int64_t count) { return As(dtype, RandomFloats({3, count * 87}, -2, 2)); };
    ExpectOpAgrees("LSTMUnit", {gates(4), gates(4), gates(1)}, {}, 2);
    ExpectOpAgrees(
        "LSTMUnit", {gates(4), gates(4), gates(1), gates(1).Reshaped({3 * 87})},
        {{"clip", 1.5F}, {"input_forget", int64_t{1}}, {"f", "HardSigmoid"}, {"g", "Relu"}, {"h", "Softsign"}}, 2);
    ExpectOpAgrees("GRUUnit", {gates(3), gates(3), gates(1)}, {{"clip", 2.F}});
    ExpectOpAgrees("GRUUnit", {gates(3), gates(2), gates(1), gates(1)}, {{"g", "LeakyRelu"}, {"g_alpha", 0.3F}});
    ExpectOpAgrees("GRUReset", {gates(3), gates(2), gates(1)});
  }
}

// Small batches take the kernel of a whole step, and larger ones the step net.
TEST_F(GpuRecurrent, Sequences) {
  for (const Kind kind : {Kind::kLstm, Kind::kGru, Kind::kRnn}) {
    for (const auto& [batch, hidden] : {std::pair{1, 1}, {1, 131}, {8, 7}, {9, 33}}) {
      for (const bool reverse : {false, true}) ExpectGpuAgrees(Sequence(kind, kFloat32, batch, hidden, reverse));
    }
    ExpectGpuAgrees(Sequence(kind, kFloat16, 2, 20, false));
  }
}

TEST_F(GpuRecurrent, FedWeightsAndOnlyTheLastState) {
  GpuCase given = Sequence(Kind::kLstm, kFloat32, 2, 9, false);
  given.feeds.merge(given.constants);
  given.ops[0].inputs = {"x"};
  given.outputs = {"last_c"};
  ExpectGpuAgrees(given);
}

TEST_F(GpuRecurrent, AStepThatTheGpuCannotRunMovesTheWholeLoop) {
  GpuCase given = Sequence(Kind::kRnn, kFloat32, 2, 9, false);
  Net step = *given.ops[0].args.GetNet("step_net");
  step.ops.back().type = "Shrink";
  given.ops[0].args.Set("step_net", std::make_shared<const Net>(step));
  given.on_cpu = {"RecurrentNetwork"};
  ExpectGpuAgrees(given);
}

TEST_F(GpuRecurrent, ALengthBeyondTheSequenceIsAnError) {
  for (const Kind kind : {Kind::kGru, Kind::kRnn}) {
    GpuCase given = Sequence(kind, kFloat32, 2, 4, false);
    given.feeds["lengths"] = List({2, 6});
    CompiledNet gpu({.name = "net", .ops = given.ops, .outputs = {"y"}}, given.feeds, given.constants, kCuda);
    EXPECT_THAT(ErrorOf([&] { gpu.Run(given.feeds); }),
                testing::AllOf(testing::HasSubstr("RecurrentNetwork"), testing::HasSubstr("6 but X has 5 steps")));
  }
}

}  // namespace
}  // namespace caffe2_lite
