// Which nodes Options::keep_exact leaves exact. None of it depends on whether this processor rounds.
#include "caffe2_lite/graph/exact_layers.h"

#include <algorithm>
#include <memory>

#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Names = std::vector<std::string>;

// The first output of each product that the patterns keep.
Names KeptProducts(const std::vector<Op>& ops, const Names& patterns) {
  const std::vector<bool> kept = KeptExact({.name = "net", .ops = ops}, patterns);
  Names outputs;
  for (size_t i = 0; i < ops.size(); ++i) {
    if (kept[i] && IsProduct(ops[i])) outputs.push_back(ops[i].outputs[0]);
  }
  return outputs;
}

TEST(KeptExact, ALayerAnswersToTheNamesOfAllThatFinishesIt) {
  const std::vector<Op> ops = {{"Conv", {"x", "w"}, {"a"}, {}, "stem"},
                               {"SpatialBN", {"a", "scale", "shift", "mean", "variance"}, {"normal"}, {}, "norm"},
                               {"Relu", {"normal"}, {"skip"}},
                               {"Conv", {"skip", "w"}, {"b"}},
                               {"Shape", {"b"}, {"size"}},
                               {"Add", {"b", "skip"}, {"sum"}},
                               {"Sigmoid", {"sum"}, {"gate"}},
                               {"Mul", {"sum", "gate"}, {"y"}}};
  for (const char* name : {"stem", "a", "norm", "normal", "skip", "st?m"})
    EXPECT_THAT(KeptProducts(ops, {name}), ElementsAre("a")) << name;
  for (const char* name : {"b", "sum", "y"}) EXPECT_THAT(KeptProducts(ops, {name}), ElementsAre("b")) << name;
  EXPECT_THAT(KeptProducts(ops, {"size"}), IsEmpty());
  EXPECT_THAT(KeptProducts(ops, {"*"}), ElementsAre("a", "b"));
}

TEST(KeptExact, WhatPreparesTheInputOfANodeKeepsNoEarlierLayer) {
  const std::vector<Op> ops = {
      {"FC", {"x", "w"}, {"a"}}, {"Transpose", {"a"}, {"t"}, {}, "second"}, {"FC", {"t", "w"}, {"y"}, {}, "second"}};
  EXPECT_THAT(KeptProducts(ops, {"second"}), ElementsAre("y"));
}

TEST(KeptExact, ANameIsNeverTakenForAGlob) {
  const std::vector<Op> ops = {{"FC", {"x", "w"}, {"a[0]"}}, {"FC", {"x", "v"}, {"a0"}}};
  EXPECT_THAT(KeptProducts(ops, {"a[0]"}), ElementsAre("a[0]"));
  EXPECT_THAT(KeptProducts(ops, {"a[0-9]"}), ElementsAre("a0"));
}

TEST(KeptExact, FollowsANameThatIsWrittenAgain) {
  const std::vector<Op> ops = {{"FC", {"x", "w"}, {"a"}},
                               {"Relu", {"a"}, {"a"}, {}, "first"},
                               {"FC", {"a", "w"}, {"b"}},
                               {"Relu", {"b"}, {"a"}, {}, "second"}};
  EXPECT_THAT(KeptProducts(ops, {"first"}), ElementsAre("a"));
  EXPECT_THAT(KeptProducts(ops, {"second"}), ElementsAre("b"));
}

struct Fusion {
  std::string type;
  std::vector<Op> ops;
  TensorMap feeds;
  TensorMap constants;
  Names members;
};

// Of the one node that has the fusion's type.
Precision PrecisionOf(const Fusion& fusion, const Names& keep_exact) {
  const CompiledNet net({.name = "net", .ops = fusion.ops, .outputs = {"y"}}, fusion.feeds, fusion.constants,
                        {.threads = 1, .precision = Precision::kFast, .keep_exact = keep_exact});
  const std::list<Node>& nodes = net.program().graph().nodes();
  EXPECT_EQ(std::ranges::count(nodes, fusion.type, &Node::type), 1);
  const auto fused = std::ranges::find(nodes, fusion.type, &Node::type);
  return fused != nodes.end() ? fused->precision : Precision::kFast;
}

TEST(KeptExact, AFusedNodeIsExactIfAnyOfItsMembersIs) {
  const Tensor matrix = RandomFloats({64, 64});
  const std::vector<Fusion> fusions = {
      {"GatedFC",
       {{"FC", {"x", "w"}, {"gate"}},
        {"Relu", {"gate"}, {"open"}},
        {"FC", {"x", "v"}, {"up"}},
        {"Mul", {"open", "up"}, {"y"}}},
       {{"x", matrix}},
       {{"w", matrix}, {"v", RandomFloats({64, 64})}},
       {"gate", "open", "up", "y"}},
      {"ChannelsLastConvChain",
       {{"Conv", {"x", "w"}, {"wide"}},
        {"Conv", {"wide", "d"}, {"mixed"}, {{"group", int64_t{64}}}},
        {"Conv", {"mixed", "v"}, {"y"}}},
       {{"x", RandomFloats({1, 32, 8, 8})}},
       {{"w", RandomFloats({64, 32, 1, 1})}, {"d", RandomFloats({64, 1, 3, 3})}, {"v", RandomFloats({32, 64, 1, 1})}},
       {"wide", "mixed", "y"}},
      {"FusedAttention",
       {{"BatchMatMul", {"q", "k"}, {"scores"}},
        {"Softmax", {"scores"}, {"weights"}, {{"axis", int64_t{-1}}}},
        {"BatchMatMul", {"weights", "v"}, {"y"}}},
       {{"q", matrix}, {"k", matrix}, {"v", matrix}},
       {},
       {"scores", "weights", "y"}},
      {"PackedFC",  // Identical nodes are merged.
       {{"FC", {"x", "w"}, {"a"}}, {"FC", {"x", "w"}, {"b"}}, {"Div", {"a", "b"}, {"y"}}},
       {{"x", matrix}},
       {{"w", matrix}},
       {"a", "b"}}};
  for (const Fusion& fusion : fusions) {
    SCOPED_TRACE(fusion.type);
    EXPECT_EQ(PrecisionOf(fusion, {}), Precision::kFast);
    for (const std::string& name : fusion.members) EXPECT_EQ(PrecisionOf(fusion, {name}), Precision::kExact) << name;
  }
}

}  // namespace
}  // namespace caffe2_lite
