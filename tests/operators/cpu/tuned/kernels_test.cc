// Each tuned kernel against its plain twin, on odd, empty and tail sizes.
#include <algorithm>
#include <memory>

#include "operators/common/converter.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;

TEST(Activations, AgreeOverTheWholeRange) {
  std::vector<float> values = {0, -0.F, kInf, -kInf, kNaN, 88.5, 89, -87, -104, 1e30F, -1e30F};
  float magnitude = 1e-30F;
  while (magnitude < 200) {
    values.insert(values.end(), {magnitude, -magnitude});
    magnitude *= magnitude < 0.01F ? 7 : 1.01F;
  }
  const Tensor x = Floats({std::ssize(values)}, values);
  for (const char* type :
       {"Affine", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Scale", "ScaledTanh",
        "Sigmoid", "Softplus", "Softsign", "Swish", "Tanh", "ThresholdedRelu"}) {
    SCOPED_TRACE(type);
    // These subtract nearly equal numbers. The others are accurate relative to their result, however small.
    const std::string_view name = type;
    const double atol = name == "Gelu" || name.starts_with("Hard") ? 3e-7 : 1e-35;
    ForEachSimdTarget([&] { EXPECT_THAT(RunOp(type, {x}), TensorNear(RunOp(type, {x}, {}, kPlain), 1e-6, atol)); });
  }
  ExpectTwinsAgree({{{"Gelu", {"x"}, {"y"}, {{"approximate", "tanh"}}}}, {{"x", x}}});
  ExpectTwinsAgree({{{"Clip", {"x", "low"}, {"y"}}}, {{"x", x}, {"low", Floats({}, {-1})}}});
}

TEST(RowKernels, AgreeOnEveryTailLength) {
  for (const int64_t n : {0, 1, 3, 15, 16, 17, 50, 9001}) {
    SCOPED_TRACE(n);
    const TensorMap x = {{"x", RandomFloats({5, n}, -8, 8)}};
    const TensorMap parameters = {{"a", RandomFloats({n}, 0.5, 2)}, {"b", RandomFloats({n})}};
    ExpectTwinsAgree({{{"Tanh", {"x"}, {"y"}}}, x});
    ExpectTwinsAgree({{{"Softmax", {"x"}, {"y"}}}, x});
    ExpectTwinsAgree({{{"LayerNormalization", {"x", "a", "b"}, {"y"}}}, x, parameters});
    ExpectTwinsAgree({{{"LayerNormalization", {"x", "a"}, {"y"}}}, x, parameters});
    ExpectTwinsAgree({{{"SpatialBN", {"x", "a", "b", "b", "a"}, {"y"}}}, x, parameters});
    ExpectTwinsAgree(
        {{{"SpatialBN", {"x", "a", "b", "b", "a"}, {"y"}}}, {{"x", RandomFloats({1, n, 19})}}, parameters});
  }
}

TEST(RowKernels, SoftmaxAgreesOnInfinitiesAndNans) {
  const Tensor x = Floats({5, 2}, {-kInf, 1, -kInf, -kInf, kInf, 1, kNaN, 1, -3e38F, 3e38F});
  ExpectTwinsAgree({{{"Softmax", {"x"}, {"y"}}}, {{"x", x}}});
}

TEST(Concat, AgreesOnManyShortRows) {
  for (const int64_t rows : {31, 32, 9001}) {
    const TensorMap parts = {
        {"a", RandomFloats({rows, 3, 2})}, {"b", RandomFloats({rows, 0, 2})}, {"c", RandomFloats({rows, 1, 2})}};
    ExpectTwinsAgree(
        {.ops = {{"Concat", {"a", "b", "c", "a"}, {"y"}, {{"axis", int64_t{1}}}}}, .feeds = parts, .tolerance = 0});
  }
}

TEST(PackedFC, AgreesOnEveryTileShape) {
  for (int64_t m = 0; m <= 9; ++m) {
    for (const int64_t n : {0, 1, 7, 16, 24, 41, 64, 67}) {
      const int64_t k = RandomInt(0, 9);
      SCOPED_TRACE(StrCat(Shape{m, n, k}));
      EXPECT_THAT(ExpectTwinsAgree({{{"FC", {"x", "w", "b"}, {"y"}}},
                                    {{"x", RandomFloats({m, k})}},
                                    {{"w", Weights({n, k}, k)}, {"b", RandomFloats({n})}}}),
                  ElementsAre("PackedFC"));
    }
  }
}

TEST(PackedFC, AgreesAcrossBlocksWithEveryEpilogue) {
  for (const Shape& s : {Shape{1, 300, 1030}, Shape{13, 130, 513}, Shape{700, 70, 300}}) {
    for (const char* activation : {"Relu", "Gelu"}) {
      SCOPED_TRACE(StrCat(s, activation));
      // The residual is computed, so that the result may overwrite it.
      const TwinCase twins = {{{"Abs", {"z"}, {"residual"}},
                               {"FCTransposed", {"x", "w", "b"}, {"t"}},
                               {"Add", {"residual", "t"}, {"t"}},
                               {activation, {"t"}, {"y"}}},
                              {{"x", RandomFloats({s[0], s[2]})}, {"z", RandomFloats({s[0], s[1]})}},
                              {{"w", Weights({s[2], s[1]}, s[2])}, {"b", RandomFloats({s[1]})}}};
      EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Abs", "PackedFC"));
    }
  }
}

TEST(PackedFC, KeepsANanThroughRelu) {
  ExpectTwinsAgree({{{"FC", {"x", "w"}, {"t"}}, {"Relu", {"t"}, {"y"}}},
                    {{"x", Floats({3, 1}, {kNaN, kInf, 1})}},
                    {{"w", Floats({2, 1}, {1, -1})}}});
}

TEST(BatchMatMul, AgreesWithTransposesAndBroadcasting) {
  for (int round = 0; round < 40; ++round) {
    const int64_t m = RandomInt(0, 40), n = RandomInt(0, 70), k = RandomInt(0, 40);
    const int64_t trans_a = round % 2, trans_b = round / 2 % 2;
    const TensorMap feeds = {{"a", RandomFloats({RandomInt(0, 1) * 2 + 1, 1, trans_a ? k : m, trans_a ? m : k})},
                             {"b", Weights({RandomInt(1, 4), trans_b ? n : k, trans_b ? k : n}, k)}};
    SCOPED_TRACE(round);
    ExpectTwinsAgree({{{"BatchMatMul", {"a", "b"}, {"y"}, {{"trans_a", trans_a}, {"trans_b", trans_b}}}}, feeds});
  }
}

TEST(BatchMatMul, AgreesOnColumnsSmallMatricesAndFloat64) {
  for (const Shape& s : {Shape{3, 3, 3}, Shape{700, 1, 70}, Shape{2, 1, 19}, Shape{600, 3, 5}, Shape{7, 13, 300},
                         Shape{300, 70, 21}, Shape{60, 50, 40}}) {
    for (const int64_t flags : {0, 1, 2, 3}) {
      SCOPED_TRACE(StrCat(s, flags));
      const Args args = {{"trans_a", flags % 2}, {"trans_b", flags / 2}};
      const Tensor a = RandomFloats({3, s[flags % 2 * 2], s[2 - flags % 2 * 2]});
      const Tensor b = Weights({3, s[2 - flags / 2], s[1 + flags / 2]}, s[2]);
      ExpectTwinsAgree({{{"BatchMatMul", {"a", "b"}, {"y"}, args}}, {{"a", a}, {"b", b}}});
      ExpectTwinsAgree({.ops = {{"BatchMatMul", {"a", "b"}, {"y"}, args}},
                        .feeds = {{"a", Converted(a, DType::kFloat64)}, {"b", Converted(b, DType::kFloat64)}},
                        .tolerance = 1e-13});
    }
  }
}

// The other kernel gives the same results, so only its type shows which one runs.
TEST(RecurrentNetwork, RunsTheUsualCellsAsOneKernel) {
  for (const auto& [hidden, batch] : {std::pair<int64_t, int64_t>{5, 1}, {70, 13}, {200, 2}}) {
    for (const bool is_lstm : {false, true}) {
      SCOPED_TRACE(StrCat(hidden, " ", is_lstm));
      const int64_t columns = (is_lstm ? 4 : 3) * hidden;
      Net step = {.name = "step",
                  .ops = {{"FC", {"h", "w", "b"}, {"r"}}, {"GRUUnit", {"x_t", "r", "h"}, {"next_h"}}},
                  .inputs = {"x_t", "h"},
                  .outputs = {"next_h"}};
      if (is_lstm) {
        step.ops[1] = {"LSTMUnit", {"x_t", "r", "c"}, {"next_h", "next_c"}};
        step.inputs.emplace_back("c");
        step.outputs.emplace_back("next_c");
      }
      const Args args = {{"step_net", std::make_shared<const Net>(step)}, {"hidden_size", hidden}};
      const TwinCase twins = {{{"RecurrentNetwork", {"x"}, {"y"}, args}},
                              {{"x", RandomFloats({9, batch, columns})}},
                              {{"w", Weights({columns, hidden}, hidden)}, {"b", RandomFloats({columns})}}};
      ExpectTwinsAgree(twins);
      const CompiledNet net({.name = "n", .ops = twins.ops, .outputs = {"y"}}, twins.feeds, twins.constants);
      const auto plan = net.program().Prepare({{InfoOf(twins.feeds.at("x"))}});
      EXPECT_THAT(plan->steps.back().kernel.target_type().name(), testing::HasSubstr("FusedRecurrence"));
    }
  }
}

TEST(Cells, AgreeOnEveryTailLength) {
  for (const int64_t h : {0, 1, 7, 16, 35}) {
    SCOPED_TRACE(h);
    const auto gates = [&](int64_t count) { return RandomFloats({3, count * h}, -4, 4); };
    ExpectTwinsAgree({{{"LSTMUnit", {"x", "r", "c"}, {"y", "next"}}},
                      {{"x", gates(4)}, {"r", gates(4)}, {"c", gates(1)}},
                      {},
                      {"y", "next"}});
    ExpectTwinsAgree({{{"GRUUnit", {"x", "r", "h"}, {"y"}}}, {{"x", gates(3)}, {"r", gates(3)}, {"h", gates(1)}}});
    TensorMap feeds = {{"x", gates(3)}, {"r", gates(2)}, {"h", gates(1)}};
    ExpectTwinsAgree({{{"GRUReset", {"x", "r", "h"}, {"y"}}}, feeds});
    feeds["n"] = gates(1);
    ExpectTwinsAgree({{{"GRUUnit", {"x", "r", "h", "n"}, {"y"}}}, feeds});
  }
}

template <class T>
Tensor RandomBytes(Shape shape) {
  Tensor tensor(DTypeOf<T>(), std::move(shape));
  std::generate_n(tensor.mutable_data<T>(), tensor.size(), [] { return static_cast<T>(RandomInt(0, 255)); });
  return tensor;
}

TEST(IntegerProduct, AgreesExactlyOnEveryTile) {
  for (const int64_t m : {0, 1, 2, 3, 4, 5, 6, 103}) {
    for (const auto& [k, n] : {std::pair{0, 3}, {1, 1}, {7, 9}, {32, 16}, {131, 81}}) {
      SCOPED_TRACE(StrCat(m, " x ", k, " x ", n));
      ExpectTwinsAgree({.ops = {{"MatMulInteger", {"a", "b", "a0", "b0"}, {"y"}}},
                        .feeds = {{"a", RandomBytes<uint8_t>({m, k})}, {"a0", RandomBytes<uint8_t>({m})}},
                        .constants = {{"b", RandomBytes<int8_t>({k, n})}, {"b0", RandomBytes<int8_t>({n})}},
                        .tolerance = 0});
    }
  }
}

}  // namespace
}  // namespace caffe2_lite
