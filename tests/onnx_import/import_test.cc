// Whole graphs: the two nets, scopes, functions, versions, and what is refused.
#include "onnx_import/import.h"

#include <glog/logging.h>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/files/mapped_file.h"
#include "onnx_import/tensor_proto.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Tensor RunOn(const onnx::ModelProto& model, const std::vector<float>& x) {
  return PredictorOf(model).Run({{"x", Floats({std::ssize(x)}, x)}}).at("y");
}

std::string Function(const std::string& definition) {
  return StrCat(R"( <domain: "local", opset_import: ["" : 17, "local" : 1]> )", definition);
}

// A field that is newer than the ONNX library may be.
template <class Message>
void AddField(Message& message, int number, const std::string& bytes) {
  message.mutable_unknown_fields()->AddLengthDelimited(number, bytes);
}

TEST(Import, MovesWhatDependsOnlyOnWeightsToTheInitNet) {
  const NetPair nets = Import(ParseOnnx(17, R"(
    g (float[2] x) => (float[2] y, float[2] w) <float[2] w = {1, 2}, float[2] unused = {3, 4}> {
      minus = Neg(w)
      y = Add(x, minus)
    })"));
  EXPECT_THAT(OpTypes(nets.init), ElementsAre("GivenTensorFill", "GivenTensorFill", "Negative"));
  EXPECT_THAT(OpTypes(nets.predict), ElementsAre("Add"));
  EXPECT_THAT(nets.predict.inputs, ElementsAre("x", "minus", "w"));
  EXPECT_THAT(nets.predict.outputs, ElementsAre("y", "w"));
}

TEST(Import, AnInitializerThatIsAnInputIsADefault) {
  const Predictor predictor = PredictorOf(ParseOnnx(17, R"(
    g (float[2] x, float[2] w = {1, 2}) => (float[2] y) {
      minus = Neg(w)
      y = Add(x, minus)
    })"));
  EXPECT_FALSE(predictor.inputs()[0].has_default);
  EXPECT_TRUE(predictor.inputs()[1].has_default);
  const Tensor x = Floats({2}, {10, 10});
  EXPECT_THAT(predictor.Run({{"x", x}, {"w", Floats({2}, {5, 6})}}).at("y"), TensorEq(Floats({2}, {5, 4})));
  EXPECT_THAT(predictor.Run({{"x", x}}).at("y"), TensorEq(Floats({2}, {9, 8})));
}

TEST(Import, ABranchThatCapturesAnInputStaysInThePredictNet) {
  const onnx::ModelProto model = ParseOnnx(17, R"(
    g (float[1] x) => (float[1] y) <bool c = {1}, float[1] w = {2}> {
      fixed = If(c) <then_branch = t () => (float[1] a) { a = Neg(w) }, else_branch = e () => (float[1] w) {}>
      y = If(c) <then_branch = t () => (float[1] a) { a = Mul(x, fixed) }, else_branch = e () => (float[1] w) {}>
    })");
  const NetPair nets = Import(model);
  EXPECT_EQ(nets.init.ops.back().outputs[0], "fixed");
  EXPECT_THAT(OpTypes(nets.predict), ElementsAre("If"));
  EXPECT_THAT(RunOn(model, {3}), TensorEq(Floats({1}, {-6})));
}

TEST(Import, ReadsDeclaredTypes) {
  onnx::ModelProto model = ParseOnnx(17, "g (float[batch, 3, 0, 1] x, int64 n, float[] s) => (float[] s) {}");
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.mutable_input(0)->mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(3)->set_dim_value(-1);
  onnx::TypeProto wrapped;
  *wrapped.mutable_optional_type()->mutable_elem_type()->mutable_sequence_type()->mutable_elem_type() =
      graph.input(2).type();
  *graph.mutable_input(2)->mutable_type() = wrapped;

  const std::vector<ValueInfo> inputs = Import(model).predict.input_info;
  EXPECT_EQ(Describe(inputs[0]), "float32[batch,3,?,?]");
  EXPECT_EQ(Describe(inputs[1]), "int64[]");
  EXPECT_EQ(Describe(inputs[2]), "optional sequence of float32[...]");
}

TEST(Import, GeneratedNamesAvoidThoseOfEveryScope) {
  onnx::ModelProto model = ParseOnnx(11, R"(
    g (float[2] x) => (float[1, 2] y) <bool c = {1}> {
      y = Unsqueeze <axes = [0]> (x)
      outer = Neg(x)
      z = If(c) <then_branch = t () => (float[2] x) { inner = Neg(x) }, else_branch = e () => (float[2] x) {}>
    })");
  model.mutable_graph()->mutable_node(1)->set_output(0, "y/axes");
  model.mutable_graph()->mutable_node(2)->mutable_attribute(0)->mutable_g()->mutable_node(0)->set_output(0, "y/axes_1");
  EXPECT_THAT(Import(model).predict.ops[0].inputs, ElementsAre("x", "y/axes_2"));
}

TEST(Import, SortsNodesByWhatTheirSubgraphsReadToo) {
  const onnx::ModelProto model = ParseOnnx(17, R"(
    g (float[1] x) => (float[1] y) <bool c = {1}> {
      y = If(c) <then_branch = t () => (float[1] b) { b = Neg(a)  a = Add(late, x) },
                 else_branch = e () => (float[1] x) {}>
      late = Mul(x, x)
    })");
  EXPECT_THAT(RunOn(model, {3}), TensorEq(Floats({1}, {-12})));
}

TEST(Import, SortsALongChainThatIsListedBackwards) {
  constexpr int kLength = 50'000;
  onnx::ModelProto model = ParseOnnx(17, "g (float[1] v0) => (float[1] v1) {}");
  for (int i = kLength; i > 0; --i) {
    onnx::NodeProto& node = *model.mutable_graph()->add_node();
    node.set_op_type("Relu");
    node.add_input(StrCat("v", i - 1));
    node.add_output(StrCat("v", i));
  }
  const Net net = Import(model).predict;
  EXPECT_THAT(FreeNames(net), ElementsAre("v0"));
  EXPECT_EQ(net.ops.size(), kLength);
}

TEST(Import, RefusesGraphsThatAreNotSingleAssignment) {
  const auto error = [](const std::string& nodes) {
    return ImportError(ParseOnnx(17, StrCat("g (float[1] x) => (float[1] y) {", nodes, "}")));
  };
  EXPECT_EQ(error("y = Add(x, z)  z = Neg(y)"),
            R"(the graph has a cycle: Add writing "y" reads "z" from Neg writing "z" reads "y" from Add writing "y")");
  EXPECT_THAT(error("y = Neg(x)  y = Abs(x)"), HasSubstr(R"("y" has two sources: Neg)"));
  EXPECT_THAT(error("x = Neg(y)"), HasSubstr(R"("x" has two sources: an input)"));
  EXPECT_THAT(error("y = Add(x, bais)"), HasSubstr(R"(it reads "bais")"));
  EXPECT_THAT(error("z = Neg(x)"), HasSubstr(R"(nothing writes "y")"));
}

TEST(Import, ASubgraphsNamesStayInside) {
  EXPECT_THAT(ImportError(ParseOnnx(17, R"(
    g (float[1] x, bool c) => (float[1] y) {
      y = If(c) <then_branch = t () => (float[1] a) { a = Neg(x) }, else_branch = e () => (float[1] b) { b = Abs(a) }>
    })")),
              HasSubstr(R"(Abs writing "b" (domain ai.onnx, opset 17): it reads "a")"));
}

TEST(Import, ReportsEveryUntranslatableNodeInOneError) {
  onnx::ModelProto model = ParseOnnx(17, R"(
    g (float[1] x, bool c) => (float[1] y) {
      a = Fancy(x)
      b = local.Relu(a)
      d = absent.Relu(b)
      e = Repeat(d) <body = inner () => (float[1] f) { f = Relu <slope = 0.5> (d) }>
      y = Relu(e)
    })");
  model.mutable_graph()->mutable_node(0)->set_name("first");
  const std::string unknown =
      ": the operator is not supported; a plug-in can supply it: give its library to --plugin, or to the option "
      "`plugins`\n";
  EXPECT_EQ(ImportError(model),
            StrCat("the model has 5 problems:\n",                                  //
                   R"(  Fancy "first" (domain ai.onnx, opset 17))", unknown,       //
                   R"(  Relu writing "b" (domain local, opset 1))", unknown,       //
                   R"(  Relu writing "d" (domain absent, no opset))", unknown,     //
                   R"(  Repeat writing "e" (domain ai.onnx, opset 17))", unknown,  //
                   R"(  Relu writing "f" (domain ai.onnx, opset 17): the argument "slope" is not supported)"));
}

TEST(Import, IgnoresNothingOfANode) {
  const auto error = [](const std::string& node) {
    return ImportError(ParseOnnx(11, StrCat("g (float[1] x) => (float[1] y) {", node, "}")));
  };
  EXPECT_THAT(error("y = FC(x, x)"), HasSubstr("the operator is not supported"));
  EXPECT_THAT(error("y = MatMul <trans_a = 1> (x, x)"), HasSubstr(R"("trans_a" is not supported)"));
  EXPECT_THAT(error("y = Add <broadcast = 1> (x, x)"), HasSubstr(R"("broadcast" is not supported)"));
  EXPECT_THAT(error("y = Relu <body = b () => (float x) {}> (x)"), HasSubstr(R"("body" is not supported)"));
  EXPECT_THAT(error("y = Elu <alpha = 1.0, alpha = 2.0> (x)"), HasSubstr(R"("alpha" is given twice)"));
  EXPECT_THAT(error("y = Squeeze(x, x)"), HasSubstr("no input 1"));
  EXPECT_THAT(error("y, z = Softmax(x)"), HasSubstr("no output 1"));
}

TEST(Import, BoundsTheNestingOfSubgraphs) {
  const auto nested = [](int depth) {
    std::string nodes = "y = Neg(x)";
    for (int i = 0; i < depth; ++i) {
      nodes =
          StrCat("y = If(c) <then_branch = t () => (float[1] y) {", nodes, "}, else_branch = e () => (float[1] x) {}>");
    }
    return ParseOnnx(17, StrCat("g (float[1] x) => (float[1] y) <bool c = {1}> {", nodes, "}"));
  };
  EXPECT_THAT(RunOn(nested(32), {2}), TensorEq(Floats({1}, {-2})));
  EXPECT_THAT(ImportError(nested(33)), HasSubstr("nested more than 32 deep"));
}

TEST(Import, SurvivesEveryTruncationAndByteChange) {
  onnx::ModelProto model = ParseOnnx(9, R"(
    g (float[1, 2] x) => (float[1, 2] y) { a = local.F <s = 2.0> (x, w)  y = Softmax(a) })" +
                                            Function("F <s> (a, b) => (c) { c = Gemm <alpha: float = @s> (a, b) }"));
  *model.mutable_graph()->add_initializer() = ToOnnx(Floats({2, 2}, {1, 2, 3, 4}), "w");
  const std::string bytes = model.SerializeAsString();
  const auto is_refused = [](const std::string& damaged) {
    try {
      ImportOnnx(CopyBytes(damaged));
      return false;
    } catch (const Error&) {
      return true;
    }
  };
  ASSERT_FALSE(is_refused(bytes));
  const google::int32 log_level = std::exchange(FLAGS_minloglevel, google::GLOG_ERROR);
  size_t refused = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_TRUE(is_refused(bytes.substr(0, i))) << "cut at " << i;
    for (const int bits : {0x01, 0x08, 0x80}) {
      std::string changed = bytes;
      changed[i] = static_cast<char>(changed[i] ^ bits);
      refused += is_refused(changed) ? 1 : 0;
    }
  }
  FLAGS_minloglevel = log_level;
  EXPECT_GT(refused, bytes.size());
}

class Warnings : public google::LogSink {
 public:
  Warnings() { google::AddLogSink(this); }
  ~Warnings() override { google::RemoveLogSink(this); }
  void send(google::LogSeverity, const char*, const char*, int, const google::LogMessageTime&, const char* message,
            size_t size) override {
    lines.emplace_back(message, size);
  }

  std::vector<std::string> lines;
};

TEST(Versions, AMissingOpsetMeansOneOnlyBeforeIrVersionThree) {
  onnx::ModelProto model = ParseOnnx(17, "g (float[2] x) => (float[2] y) { y = Clip <max = 1.0> (x) }");
  model.mutable_opset_import()->DeleteSubrange(0, 1);
  EXPECT_THAT(ImportError(model), HasSubstr("no valid opset"));
  model.clear_opset_import();
  model.set_ir_version(3);
  EXPECT_THAT(ImportError(model), HasSubstr("imports no opset"));
  model.set_ir_version(2);
  model.mutable_graph()->mutable_node(0)->mutable_attribute(0)->clear_type();
  EXPECT_THAT(RunOn(model, {0, 2}), TensorEq(Floats({2}, {0, 1})));
}

TEST(Versions, ANewerIrIsAWarningAndANewerOpsetAnError) {
  const std::string graph = "g (float[1] x) => (float[1] y) { y = ai.onnx.Neg(x) }";
  const Warnings warnings;
  onnx::ModelProto model = ParseOnnx(29, graph);
  model.set_ir_version(14);
  Import(model);
  EXPECT_THAT(warnings.lines, IsEmpty());
  model.set_ir_version(15);
  EXPECT_THAT(RunOn(model, {2}), TensorEq(Floats({1}, {-2})));
  EXPECT_THAT(warnings.lines, ElementsAre(HasSubstr("IR version 15")));
  EXPECT_THAT(ImportError(ParseOnnx(30, graph)), HasSubstr("opset 30"));
}

TEST(Functions, PassAttributesThroughCallsAndFallBackOnDefaults) {
  onnx::ModelProto model =
      ParseOnnx(17, "g (float[1] x) => (float[1] y) { t = local.Outer <k = 0.5> (x)  y = local.Outer(t) }" +
                        Function("Outer <k> (a) => (b) { t = local.Inner <slope: float = @k> (a)  b = Add(t, t) }") +
                        Function("Inner <slope> (a) => (t) { t = LeakyRelu <alpha: float = @slope> (a) }"));
  EXPECT_THAT(RunOn(model, {-100}), TensorNear(Floats({1}, {-2})));  // The second call has LeakyRelu's own 0.01.

  onnx::AttributeProto slope;
  slope.set_name("slope");
  slope.set_f(0.25);
  model.mutable_functions(1)->clear_attribute();
  AddField(*model.mutable_functions(1), 11, slope.SerializeAsString());
  EXPECT_THAT(RunOn(model, {-100}), TensorEq(Floats({1}, {-50})));
}

TEST(Functions, AreChosenByOverload) {
  onnx::ModelProto model =
      ParseOnnx(17, "g (float[1] x) => (float[1] y) { t = local.F(x)  y = local.F(t) }" +
                        Function("F (a) => (b) { b = Neg(a) }") + Function("F (a) => (b) { b = Mul(a, a) }"));
  EXPECT_THAT(ImportError(model), HasSubstr("defined twice"));
  AddField(*model.mutable_functions(1), 13, "square");
  AddField(*model.mutable_graph()->mutable_node(0), 8, "square");
  EXPECT_THAT(RunOn(model, {3}), TensorEq(Floats({1}, {-9})));
}

TEST(Functions, MayLeaveOutInputsAndReturnTheirParameters) {
  const onnx::ModelProto model =
      ParseOnnx(17, "g (float[2] x) => (float[2] y) { a, b, c = local.F(x)  y = Sum(a, b, c) }" +
                        Function("F (v, low) => (v, r, r, extra) { r = Clip(v, low)  extra = Neg(v) }"));
  EXPECT_THAT(RunOn(model, {-1, 2}), TensorEq(Floats({2}, {-3, 6})));
}

TEST(Functions, KeepTheirNamesApartFromTheCallers) {
  const std::string graph = "g (float[1] x) => (float[1] y) <bool c = {1}> { t = Neg(x)  y = local.F(t, c) }";
  const onnx::ModelProto model = ParseOnnx(17, graph + Function(R"(
    F (a, cond) => (b) {
      x = Add(a, a)
      b = If(cond) <then_branch = g1 () => (float[1] u) { t = Mul(x, x)  u = Add(t, a) },
                    else_branch = g2 () => (float[1] t) { t = Abs(x) }>
    })"));
  EXPECT_THAT(RunOn(model, {3}), TensorEq(Floats({1}, {33})));
  EXPECT_THAT(ImportError(ParseOnnx(17, graph + Function("F (a, cond) => (b) { b = Add(a, x) }"))),
              HasSubstr(R"(it reads "F/x")"));
}

TEST(Functions, TakeGraphsAsAttributes) {
  onnx::ModelProto model = ParseOnnx(17, R"(
    g (float[1] x) => (float[1] y) <bool c = {1}> {
      a = Neg(x)
      y = local.F <branch = b () => (float[1] r) { r = Add(a, a) }> (x, c)
    })" + Function(R"(
    F <branch> (a, cond) => (b) { b = If(cond) <then_branch: graph = @branch, else_branch = e () => (float[1] a) {}> })"));
  EXPECT_THAT(RunOn(model, {3}), TensorEq(Floats({1}, {-6})));
  // As a default, the same graph reads the function's "a".
  onnx::NodeProto& call = *model.mutable_graph()->mutable_node(1);
  AddField(*model.mutable_functions(0), 11, call.attribute(0).SerializeAsString());
  call.clear_attribute();
  EXPECT_THAT(RunOn(model, {3}), TensorEq(Floats({1}, {6})));
}

TEST(Functions, AreCheckedAgainstTheirCalls) {
  const auto error = [](const std::string& call) {
    return ImportError(
        ParseOnnx(17, StrCat("g (float[1] x) => (float[1] y) {", call, "}", Function("F (a) => (b) { b = Neg(a) }"))));
  };
  EXPECT_THAT(error("y = local.F(x, x)"), HasSubstr("has 2 inputs"));
  EXPECT_THAT(error("y = local.F <k = 1> (x)"), HasSubstr(R"(no attribute "k")"));
}

TEST(Functions, CannotRecurseOrGrowWithoutBound) {
  const std::string graph = "g (float[1] x) => (float[1] y) { y = local.F0(x) }";
  EXPECT_THAT(ImportError(ParseOnnx(17, graph + Function("F0 (a) => (b) { b = local.F1(a) }") +
                                            Function("F1 (a) => (b) { b = local.F0(a) }"))),
              AllOf(HasSubstr("F0"), HasSubstr("recursive")));
  const auto chain = [&](int length, const std::string& body) {
    std::string text = graph;
    for (int i = 0; i < length; ++i) {
      const std::string next = StrCat("local.F", i + 1);
      text += Function(StrCat("F", i, " (a) => (b) { t = ", next, "(a)  b = ", body.empty() ? next : body, "(t) }"));
    }
    return ParseOnnx(17, text);
  };
  EXPECT_THAT(ImportError(chain(30, "")), HasSubstr("expand beyond the limit"));
  EXPECT_THAT(ImportError(chain(40, "Neg")), HasSubstr("nested more than 32 deep"));
}

}  // namespace
}  // namespace caffe2_lite
