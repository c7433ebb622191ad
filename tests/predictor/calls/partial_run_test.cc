// Running a part of a model, or more than it.
#include "predictor/predictor_access.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Not;
using testing::Pair;

// Each operator is named after its position: op0, op1, ...
Predictor WithNamedNodes(const std::string& graph) {
  onnx::ModelProto model = ParseOnnx(17, graph);
  for (int i = 0; i < model.graph().node_size(); ++i) {
    model.mutable_graph()->mutable_node(i)->set_name("op" + std::to_string(i));
  }
  return PredictorOf(model);
}

Predictor Backbone() {
  return WithNamedNodes(R"(
    g (float[2] x, float[2] z) => (float[2] y) <float[2] w = {2, 3}> {
      layer1_product = Mul(x, w)
      layer1_relu = Relu(layer1_product)
      layer2_sum = Add(layer1_relu, z)
      y = Neg(layer2_sum)
    })");
}

TensorMap JustX() { return {{"x", Floats({2}, {1, -1})}}; }
TensorMap Both() { return {{"x", Floats({2}, {1, -1})}, {"z", Floats({2}, {10, 20})}}; }

auto Holds(const std::string& name, const std::vector<float>& values) {
  return Pair(name, TensorEq(Floats({std::ssize(values)}, values)));
}

TEST(PartialRun, AGlobFetchesWhatItMatchesAndNeedsNoMore) {
  EXPECT_THAT(Backbone().Run(JustX(), {.fetch = {"layer1_*"}}),
              ElementsAre(Holds("layer1_product", {2, -3}), Holds("layer1_relu", {2, 0})));
  EXPECT_THAT(Backbone().Run(Both(), {.fetch = {"layer[2-9]_???", "y"}}), ElementsAre(Key("layer2_sum"), Key("y")));
  EXPECT_THAT(ErrorOf([] { Backbone().Run(Both(), {.fetch = {"block*"}}); }), HasSubstr("no blob like \"block*\""));
}

TEST(PartialRun, ANameIsNeverTakenForAGlob) {
  onnx::ModelProto model = ParseOnnx(17, "g (float x) => (float ab) { t = Neg(x) ab = Neg(t) }");
  model.mutable_graph()->mutable_node(0)->set_output(0, "a*");
  model.mutable_graph()->mutable_node(1)->set_input(0, "a*");
  EXPECT_THAT(PredictorOf(model).Run({{"x", Floats({}, {1})}}, {.fetch = {"a*"}}), ElementsAre(Key("a*")));
}

TEST(PartialRun, ListsEveryBlob) {
  EXPECT_THAT(Backbone().blob_names(), ElementsAre("w", "x", "z", "layer1_product", "layer1_relu", "layer2_sum", "y"));
}

TEST(PartialRun, SuggestsTheNearestNames) {
  EXPECT_THAT(ErrorOf([] { Backbone().Run(Both(), {.fetch = {"layer1_rleu"}}); }),
              HasSubstr("Did you mean \"layer1_relu\""));
  EXPECT_THAT(ErrorOf([] { Backbone().Run(Both(), {.fetch = {"Relu"}}); }), HasSubstr("Did you mean \"layer1_relu\""));
  EXPECT_THAT(ErrorOf([] { Backbone().Run({{"layer2_sun", Floats({2}, {1, 1})}}); }),
              HasSubstr("Did you mean \"layer2_sum\""));
  EXPECT_THAT(ErrorOf([] { Backbone().Run(Both(), {.fetch = {"qqqqqq"}}); }), Not(HasSubstr("Did you mean")));
}

TEST(PartialRun, EndsAtAnOperatorByNumberOrName) {
  const Predictor predictor = Backbone();
  for (const Until& until : {Until(1), Until(-3), Until("op1"), Until("layer1_relu")}) {
    EXPECT_THAT(predictor.Run(JustX(), {.until = until}), ElementsAre(Holds("layer1_relu", {2, 0})));
  }
  EXPECT_THAT(predictor.Run(JustX(), {.until = 0}), ElementsAre(Holds("layer1_product", {2, -3})));
  EXPECT_THAT(predictor.Run(Both(), {.until = -1}), ElementsAre(Holds("y", {-12, -20})));
  EXPECT_THAT(predictor.Run(JustX(), {.fetch = {"layer*"}, .until = 1}),
              ElementsAre(Key("layer1_product"), Key("layer1_relu")));
}

TEST(PartialRun, RefusesAnEndThatIsNotThere) {
  const auto error = [](const RunOptions& options) { return ErrorOf([&] { Backbone().Run(Both(), options); }); };
  EXPECT_THAT(error({.until = 4}), HasSubstr("no operator 4 to run until; the net has 4"));
  EXPECT_THAT(error({.until = -5}), HasSubstr("no operator -5"));
  EXPECT_THAT(error({.until = "op11"}), AllOf(HasSubstr("no operator \"op11\""), HasSubstr("Did you mean \"op1\"")));
  EXPECT_THAT(error({.fetch = {"y"}, .until = 1}), HasSubstr("\"y\" is not yet written"));
}

TEST(PartialRun, ANodeThatBecameSeveralOperatorsRunsWhole) {
  const Predictor predictor = WithNamedNodes(R"(
    g (float[1, 1, 1] x) => (float[1, 1, 1, 1] y) <float[1, 1, 1] w = {2}, float[1, 1, 1] r = {0}> {
      all, last = RNN<hidden_size = 1, activations = ["Relu"]>(x, w, r)
      y = Neg(all)
    })");
  const TensorMap results = predictor.Run({{"x", Floats({1, 1, 1}, {3})}}, {.until = "op0"});
  EXPECT_THAT(results, testing::UnorderedElementsAre(Pair("all", TensorEq(Floats({1, 1, 1, 1}, {6}))),
                                                     Pair("last", TensorEq(Floats({1, 1, 1}, {6})))));
}

TEST(Append, TheHeadReadsAnyBlobOfTheBackbone) {
  const Predictor head = WithNamedNodes("g (float[2] f) => (float[2] y) <float[2] w = {5, 7}> { y = Add(f, w) }");
  const Predictor backbone = Backbone();
  const Predictor whole = backbone.Append(head, {{"f", "layer1_relu"}});
  EXPECT_THAT(whole.Run(JustX()), ElementsAre(Holds("head/y", {7, 7})));
  EXPECT_THAT(whole.Run(Both(), {.fetch = {"y", "w", "head/w"}}),
              ElementsAre(Holds("head/w", {5, 7}), Holds("w", {2, 3}), Holds("y", {-12, -20})));
  EXPECT_THAT(whole.Run(JustX(), {.until = "head/op0"}), ElementsAre(Key("head/y")));
  EXPECT_THAT(backbone.output_names(), ElementsAre("y"));
  EXPECT_EQ(whole.ws()->FetchBlob("w").tensor().raw_data(), backbone.ws()->FetchBlob("w").tensor().raw_data());
}

TEST(Append, ConnectsByNameAndKeepsTheHeadsOtherInputs) {
  const Predictor head = WithNamedNodes(R"(
    g (float[2] layer1_relu, bool c) => (float[2] score) {
      score = If(c) <then_branch = a () => (float[2] y) { y = Neg(layer1_relu) },
                     else_branch = b () => (float[2] w) { w = Identity(layer1_relu) }>
    })");
  const Predictor whole = Backbone().Append(head);
  EXPECT_THAT(whole.input_names(), ElementsAre("x", "z", "c"));
  TensorMap inputs = JustX();
  inputs["c"] = Bools({}, {false});
  EXPECT_THAT(whole.Run(inputs), ElementsAre(Holds("score", {2, 0})));
}

TEST(Append, RefusesAHeadThatDoesNotConnect) {
  const Predictor head = WithNamedNodes("g (float[2] features) => (float[2] out) { out = Neg(features) }");
  const auto error = [&](const std::map<std::string, std::string>& inputs) {
    return ErrorOf([&] { Backbone().Append(head, inputs); });
  };
  EXPECT_THAT(error({}), HasSubstr("say which blob goes to \"features\""));
  EXPECT_THAT(error({{"feature", "y"}}), HasSubstr("Did you mean \"features\""));
  EXPECT_THAT(error({{"features", "layer3"}}), HasSubstr("no blob \"layer3\" to append to"));
  for (const std::string declared : {"int64[2]", "float[3]", "float[1, 2]"}) {
    const Predictor other = WithNamedNodes("g (" + declared + " y) => (float[] out) { out = Neg(y) }");
    EXPECT_THAT(ErrorOf([&] { Backbone().Append(other); }), HasSubstr("\"y\" is float32[2] but the head takes"));
  }
}

}  // namespace
}  // namespace caffe2_lite
