// Symbolic sizes, the rules' own check, and the analysis of a net.
#include <random>
#include <stdexcept>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/execution/check_facts.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/fact_analysis.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "tests/support/onnx_models.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Dim, ArithmeticAgreesWithNumbersWhereverItIsKnown) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is to be repeatable.
  const auto below = [&](size_t limit) { return static_cast<int64_t>(random() % limit); };
  int symbolic = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Shape sizes = {0, 1 + below(6), 1 + below(6)};
    std::vector<std::pair<Dim, int64_t>> terms = {{Dim::Of(1), sizes[1]}, {Dim::Of(2), sizes[2]}};
    for (const int64_t number : {-1, 0, 1, 2, 6}) terms.emplace_back(number, number);
    for (int step = 0; step < 8; ++step) {
      const auto [a, x] = terms[below(terms.size())];
      const auto [b, y] = terms[below(terms.size())];
      const int64_t operation = below(6);
      if (operation == 0) terms.emplace_back(a + b, x + y);
      if (operation == 1) terms.emplace_back(a - b, x - y);
      if (operation == 2 && std::abs(x * y) < 1000) terms.emplace_back(a * b, x * y);
      if (operation == 3 && y != 0) terms.emplace_back(a / b, x / y);
      if (operation == 4) terms.emplace_back(a.AtMost(y), std::min(x, y));
      if (operation == 5 && (x == y || x == 1 || y == 1)) terms.emplace_back(BroadcastDim(a, b), x == 1 ? y : x);
    }
    for (const auto& [dim, value] : std::span(terms).subspan(7)) {
      ASSERT_EQ(dim.is_known() ? dim.Evaluate(sizes) : value, value);
      symbolic += dim.is_symbolic() ? 1 : 0;
    }
  }
  EXPECT_GT(symbolic, 1000);
}

TEST(Dim, SymbolsCancelAndOverflowIsUnknown) {
  const Dim batch = Dim::Of(1);
  const Dim length = Dim::Of(2);
  EXPECT_EQ((batch * length * 768 / (length * 12 * batch)).size(), 64);
  EXPECT_FALSE((batch * 3 / 2).is_known());
  EXPECT_FALSE((batch + length).is_known());
  EXPECT_FALSE((Dim(int64_t{1} << 62) * 4).is_known());
}

TEST(Schemas, EveryOperatorHasRulesForItsResults) {
  ASSERT_GT(Registry::Global().schemas().size(), 200);
  for (const auto& [type, schema] : Registry::Global().schemas()) {
    EXPECT_TRUE(schema.size_rule() || schema.is_elementwise()) << type << " needs Sizes";
    // A dynamic operator may give what is no tensor.
    EXPECT_TRUE(schema.type_rule() || schema.moves_data() || schema.narrowed_outputs() > 0 || schema.is_dynamic())
        << type << " needs Types";
  }
}

TEST(Schemas, TheTestsHoldEveryOperatorAgainstItsRules) { EXPECT_TRUE(ChecksFacts()); }

// Prepares a Transpose of [2,3] under other rules.
void PrepareTransposeWith(TypeRule types, SizeRule sizes) {
  Schema schema = *Registry::Global().Find("Transpose");
  schema.Types(std::move(types)).Sizes(std::move(sizes));
  Value x;
  Value y;
  Node node;
  node.schema = &schema;
  node.inputs = {&x};
  node.outputs = {&y};
  node.CreateOperator();
  const TensorInfo info = {DType::kFloat32, {2, 3}};
  Runtime runtime(kPlain);
  PrepareNode(runtime, node, {{&info}});
}

TEST(Schemas, AWrongOrSilentRuleIsFoundOut) {
  const auto fails_with = [](const char* reason) { return ThrowsMessage<std::runtime_error>(HasSubstr(reason)); };
  EXPECT_NO_THROW(PrepareTransposeWith(LikeInput(0), RankedLike(0)));
  EXPECT_THAT([] { PrepareTransposeWith(LikeInput(0), ShapedLike(0)); }, fails_with("another shape"));
  EXPECT_THAT([] { PrepareTransposeWith(Gives(DType::kInt64), RankedLike(0)); }, fails_with("told as int64"));
  EXPECT_THAT([] { PrepareTransposeWith(LikeInput(0), NoSizes); }, fails_with("is not told"));
}

class Analysed {
 public:
  explicit Analysed(const std::string& graph, FactAnalysis::Reach reach = FactAnalysis::Reach::kValues)
      : facts_(reach) {
    const NetPair nets = Import(ParseOnnx(18, graph));
    for (const Op& op : nets.init.ops) facts_.Add(op);
    facts_.AddNet(nets.predict);
  }

  std::string operator[](const std::string& name) const { return Describe(facts_.Declaration(name)); }

 private:
  FactAnalysis facts_;
};

TEST(FactAnalysis, FollowsNamedSizesThroughTheShapeArithmeticOfAnExporter) {
  const std::string graph = R"(g (float[batch, length, 6] x, float[8, 6] table) => (float y)
      <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[2] heads = {2, -1}, int64[2] rows = {-1, 6}> {
    shape = Shape(x)
    length = Slice(shape, one, two)
    positions = Slice(table, zero, length)
    sum = Add(x, positions)
    outer = Slice(shape, zero, two)
    target = Concat<axis = 0>(outer, heads)
    split = Reshape(sum, target)
    q = Transpose<perm = [0, 2, 1, 3]>(split)
    k = Transpose<perm = [0, 2, 3, 1]>(split)
    scores = MatMul(q, k)
    flat = Reshape(sum, rows)
    back = Reshape(flat, shape)
    y = ReduceMean<keepdims = 0>(back, one)
  })";
  const Analysed facts(graph);
  EXPECT_EQ(facts["positions"], "float32[?,6]");
  EXPECT_EQ(facts["sum"], "float32[batch,length,6]");
  EXPECT_EQ(facts["q"], "float32[batch,2,length,3]");
  EXPECT_EQ(facts["scores"], "float32[batch,2,length,length]");
  EXPECT_EQ(facts["flat"], "float32[?,6]");
  EXPECT_EQ(facts["y"], "float32[batch,6]");
  // A feed may stand in for `rows`.
  EXPECT_EQ(Analysed(graph, FactAnalysis::Reach::kShapes)["flat"], "float32[?,?]");
}

TEST(FactAnalysis, KnowsTheFixedSidesOfAnImageAndASizeThatAWindowKeeps) {
  const Analysed facts(R"(g (float[N, 3, 48, W] x, float[8, 3, 3, 3] w) => (float y) {
    same = Conv<pads = [1, 1, 1, 1]>(x, w)
    half = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(same)
    y = GlobalAveragePool(half)
  })");
  EXPECT_EQ(facts["same"], "float32[N,8,48,W]");
  EXPECT_EQ(facts["half"], "float32[N,8,24,?]");
  EXPECT_EQ(facts["y"], "float32[N,8,1,1]");
}

TEST(FactAnalysis, TakesFromTwoBranchesWhatHoldsForBoth) {
  const Analysed facts(R"(g (float[N, 4] x, bool c) => (float y) <int64[1] one = {1}> {
    y, z = If(c) <then_branch = a () => (float p, float q) { p = Neg(x) q = Neg(x) },
                  else_branch = b () => (float r, float s) { r = Concat<axis = 1>(x, x) s = Unsqueeze(x, one) }>
  })");
  EXPECT_EQ(facts["y"], "float32[N,?]");
  EXPECT_EQ(facts["z"], "float32[...]");
}

TEST(FactAnalysis, AnEmptyPartOfAConcatMayHaveOtherSizes) {
  const Analysed facts(R"(g (float[A, 3] x, float[B, 5] z, float[2, 5] w) => (float y) {
    y = Concat<axis = 0>(x, z)
    sure = Concat<axis = 0>(x, w)
  })");
  EXPECT_EQ(facts["y"], "float32[?,?]");
  EXPECT_EQ(facts["sure"], "float32[?,5]");
}

TEST(Graph, ReplacesANodeWithOneOfSeveralOutputsAndInfersTheirFacts) {
  Runtime runtime(kPlain);
  Graph graph(runtime);
  Value& x = graph.AddFeed("x");
  static_cast<Fact&>(x) = {DType::kInt32, 2};
  Node split;
  split.schema = Registry::Global().Find("Split");
  split.inputs = {&x};
  split.outputs = {&graph.AddValue("a"), &graph.AddValue("b")};
  Node& old = graph.Append(std::move(split), {});
  for (Value* output : old.outputs) graph.AddFetch(*output);

  Value& k = graph.AddConstant(Tensor::FromValues<int64_t>({1}, {1}));
  const Node& top = *graph.Replace(old, {.type = "TopK", .inputs = {&x, &k}, .outputs = 2}).producer;
  EXPECT_TRUE(old.erased);
  EXPECT_EQ(graph.fetches(), top.outputs);
  EXPECT_EQ(top.output(1).name, "b");
  EXPECT_EQ(top.output(1).dtype, DType::kInt64);
  EXPECT_EQ(top.output(1).dim(-1).size(), 1);
}

}  // namespace
}  // namespace caffe2_lite
