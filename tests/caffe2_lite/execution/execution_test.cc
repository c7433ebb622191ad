// Programs, Plans and Workspaces.
#include <google/protobuf/text_format.h>

#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"
#include "caffe2_lite/workspace.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Program, FoldsConstantsAndDropsWhatIsNotFetched) {
  const Net net = {.name = "n",
                   .ops = {{"Negative", {"w"}, {"v"}}, {"Sqrt", {"x"}, {"unused"}}, {"Mul", {"x", "v"}, {"y"}}},
                   .outputs = {"y"}};
  const TensorMap feeds = {{"x", Floats({2}, {1, 2})}};
  CompiledNet compiled(net, feeds, {{"w", Floats({2}, {3, 4})}}, kPlain);
  EXPECT_THAT(compiled.NodeTypes(), ElementsAre("Mul"));
  EXPECT_THAT(compiled.Run(feeds)[0], TensorEq(Floats({2}, {-3, -8})));
}

TEST(Program, DoesShapeArithmeticWhilePreparingAndReusesMemory) {
  Net net = {.name = "n", .ops = {{"Shape", {"x"}, {"shape"}}, {"Flatten", {"x"}, {"t"}}}, .outputs = {"y"}};
  for (int i = 0; i < 10; ++i) net.ops.push_back({"Relu", {"t"}, {"t"}});
  net.ops.push_back({"Reshape", {"t", "shape"}, {"t"}});
  net.ops.push_back({"Softmax", {"t"}, {"t"}});
  net.ops.push_back({"ReduceSum", {"t"}, {"y"}});
  const Tensor x = RandomFloats({4, 8, 8});
  const CompiledNet compiled(net, {{"x", x}}, {}, kPlain);  // Otherwise the Relus would be one step.
  const std::shared_ptr<const Plan> plan = compiled.program().Prepare({{InfoOf(x)}});
  EXPECT_TRUE(compiled.program().IsCoveredBy(*plan));
  EXPECT_EQ(plan->steps.size(), 12);
  EXPECT_LT(plan->arena_bytes, 2 * x.nbytes());
}

// Only a, b and c repeat each other, and they are still views of their own inputs.
TEST(Program, RepeatsShapeArithmeticOnlyWhereAllIsEqual) {
  Net net = {.name = "n"};
  const auto add = [&](const std::string& name, const std::string& like, const std::string& index, int64_t start) {
    net.ops.push_back({"Shape", {like}, {"shape"}, {{"start", start}}});
    net.ops.push_back({"Gather", {"shape", index}, {"rows"}});
    net.ops.push_back({"Concat", {"rows", "rest"}, {"shape"}, {{"axis", int64_t{0}}}});
    net.ops.push_back({"Reshape", {name == "b" ? "z" : "x", "shape"}, {name}});
    net.outputs.push_back(name);
  };
  add("a", "x", "zero", 0);
  add("b", "z", "zero", 0);
  add("c", "x", "zero again", 0);
  add("other constant", "x", "one", 0);
  add("other argument", "x", "zero", 1);
  add("other shape", "w", "zero", 0);
  const Tensor x = RandomFloats({2, 6});
  const Tensor z = RandomFloats({2, 6});
  const TensorMap feeds = {{"x", x}, {"z", z}, {"w", RandomFloats({4, 6})}};
  const TensorMap constants = {{"zero", Int64s({1}, {0})},
                               {"zero again", Int64s({1}, {0})},
                               {"one", Int64s({1}, {1})},
                               {"rest", Int64s({1}, {-1})}};
  EXPECT_THAT(CompiledNet(net, feeds, constants, kPlain).Run(feeds),
              ElementsAre(TensorEq(x), TensorEq(z), TensorEq(x), TensorEq(x.Reshaped({6, 2})),
                          TensorEq(x.Reshaped({6, 2})), TensorEq(x.Reshaped({4, 3}))));
}

TEST(Program, SkipsWhatIsWantedOnlyForItsShape) {
  const Net net = {.name = "n",
                   .ops = {{"Transpose", {"x"}, {"t"}},
                           {"Sqrt", {"t"}, {"t"}},
                           {"Shape", {"t"}, {"shape"}},
                           {"Negative", {"x"}, {"u"}},
                           {"Reshape", {"u", "shape"}, {"y"}}},
                   .outputs = {"y"}};
  const TensorMap feeds = {{"x", Floats({2, 3}, {1, 2, 3, 4, 5, 6})}};
  CompiledNet compiled(net, feeds, {}, kPlain);
  EXPECT_EQ(compiled.program().Prepare({{InfoOf(feeds.at("x"))}})->steps.size(), 1);
  EXPECT_THAT(compiled.Run(feeds)[0], TensorEq(Floats({3, 2}, {-1, -2, -3, -4, -5, -6})));
}

TEST(Program, NeverOverwritesAFeedOrAValueThatIsStillNeeded) {
  const Net net = {.name = "n",
                   .ops = {{"Negative", {"x"}, {"a"}},
                           {"Flatten", {"a"}, {"view"}},
                           {"Relu", {"a"}, {"b"}},
                           {"Sub", {"b", "view"}, {"y"}}},
                   .outputs = {"y", "b"}};
  const TensorMap feeds = {{"x", Floats({1, 2}, {1, -2})}};
  EXPECT_THAT(CompiledNet(net, feeds).Run(feeds),
              ElementsAre(TensorEq(Floats({1, 2}, {1, 0})), TensorEq(Floats({1, 2}, {0, 2}))));
  EXPECT_THAT(feeds.at("x"), TensorEq(Floats({1, 2}, {1, -2})));
}

TEST(Program, FollowsShapesThatDependOnData) {
  const Net net = {
      .name = "n",
      .ops = {{"Abs", {"size"}, {"shape"}}, {"Expand", {"x", "shape"}, {"wide"}}, {"Negative", {"wide"}, {"y"}}},
      .outputs = {"y"}};
  TensorMap feeds = {{"x", Floats({1}, {2})}, {"size", Int64s({1}, {1})}};
  CompiledNet compiled(net, feeds);
  // More sizes than there are cached Plans, twice over.
  for (int64_t i = 0; i < 80; ++i) {
    feeds["size"] = Int64s({1}, {-(i % 40)});
    ASSERT_THAT(compiled.Run(feeds)[0], TensorEq(Floats({i % 40}, std::vector<float>(i % 40, -2))));
  }
}

TEST(Program, LocatesAnErrorAndListsTheInputs) {
  const Net net = {.name = "predict", .ops = {{"Conv", {"image", "stem_w"}, {"y"}, {}, "stem"}}, .outputs = {"y"}};
  const TensorMap feeds = {{"image", RandomFloats({1, 4, 5, 5})}};
  EXPECT_EQ(ErrorOf([&] { CompiledNet(net, feeds, {{"stem_w", RandomFloats({2, 3, 1, 1})}}, kPlain).Run(feeds); }),
            "Conv \"stem\" (operator 0 of net \"predict\"): X has 4 channels but W with group=1 needs 3\n"
            "  X = \"image\" float32[1,4,5,5], W = \"stem_w\" float32[2,3,1,1]");
}

TEST(Program, RefusesUnknownOperatorsAndArguments) {
  const Tensor x = Floats({1}, {1});
  EXPECT_THAT(ErrorOf([&] { RunOp("Rulu", {x}); }), HasSubstr("Rulu"));
  EXPECT_THAT(ErrorOf([&] { RunOp("Relu", {x}, {{"alpha", 1.F}}); }), HasSubstr("\"alpha\" is not supported"));
  EXPECT_THAT(ErrorOf([&] { RunOp("PackedFC", {x, x}); }), HasSubstr("PackedFC"));
}

NetDef Affine() {
  return ToProto(Net{.name = "affine", .ops = {{"FC", {"x", "w"}, {"product"}}, {"Relu", {"product"}, {"y"}}}});
}

TEST(Workspace, ChildrenSeeTheirParentAndKeepTheirWritesApart) {
  Workspace parent;
  parent.FeedBlob("a", Floats({}, {1}));
  Workspace child = parent.CreateChild();
  child.CreateBlob("a");
  child.CreateBlob("b");
  EXPECT_THAT(child.Blobs(), ElementsAre("a", "b"));
  EXPECT_THAT(child.LocalBlobs(), ElementsAre("b"));
  EXPECT_TRUE(child.FetchBlob("b").empty());

  child.FeedBlob("a", Floats({}, {2}));
  EXPECT_THAT(parent.FetchBlob("a").tensor(), TensorEq(Floats({}, {1})));
  EXPECT_TRUE(child.RemoveBlob("a"));
  EXPECT_FALSE(child.RemoveBlob("a"));
  parent = Workspace();
  EXPECT_THAT(child.FetchBlob("a").tensor(), TensorEq(Floats({}, {1})));
  EXPECT_THAT(ErrorOf([&] { child.FetchBlob("c"); }), HasSubstr("\"c\""));
}

TEST(Workspace, RunNetKeepsEveryBlobAndSeesChangedWeights) {
  Workspace workspace;
  const auto fill = [&](float value) {
    workspace.RunNetOnce(
        ToProto(Net{.name = "init", .ops = {{"GivenTensorFill", {}, {"w"}, {{"values", Floats({1, 1}, {value})}}}}}));
  };
  fill(-2);
  EXPECT_THAT(ErrorOf([&] { workspace.CreateNet(Affine()); }), HasSubstr("\"x\""));
  workspace.FeedBlob("x", Floats({1, 1}, {3}));
  workspace.CreateNet(Affine());
  EXPECT_THAT(ErrorOf([&] { workspace.CreateNet(Affine()); }), HasSubstr("already exists"));
  workspace.RunNet("affine");
  EXPECT_THAT(workspace.FetchBlob("product").tensor(), TensorEq(Floats({1, 1}, {-6})));
  EXPECT_THAT(workspace.FetchBlob("y").tensor(), TensorEq(Floats({1, 1}, {0})));
  fill(5);
  workspace.RunNet("affine");
  EXPECT_THAT(workspace.FetchBlob("y").tensor(), TensorEq(Floats({1, 1}, {15})));

  workspace.FeedBlob("x", Floats({1, 2}, {1, 1}));
  EXPECT_THROW(workspace.RunNet("affine"), Error);
  EXPECT_THAT(workspace.FetchBlob("y").tensor(), TensorEq(Floats({1, 1}, {15})));
  EXPECT_TRUE(workspace.DeleteNet("affine"));
  EXPECT_THAT(workspace.Nets(), ElementsAre());
}

TEST(Workspace, ANetMayUpdateItsOwnInput) {
  Workspace workspace;
  workspace.FeedBlob("n", Int64s({}, {1}));
  workspace.CreateNet(ToProto(Net{.name = "double", .ops = {{"Add", {"n", "n"}, {"n"}}}}));
  for (int i = 0; i < 5; ++i) workspace.RunNet("double");
  EXPECT_THAT(workspace.FetchBlob("n").tensor(), TensorEq(Int64s({}, {32})));
}

TEST(Workspace, RunsOneOperatorFromItsText) {
  OperatorDef op;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"(type: "LeakyRelu" domain: "caffe2_lite" input: "x" output: "y" arg { name: "alpha" f: 0.5 })", &op));
  Workspace workspace;
  workspace.FeedBlob("x", Floats({2}, {-4, 4}));
  workspace.RunOperatorOnce(op);
  EXPECT_THAT(workspace.FetchBlob("y").tensor(), TensorEq(Floats({2}, {-2, 4})));
}

// The bytes are spelt out from Caffe2's field numbers.
TEST(NetDef, IsWireCompatibleWithCaffe2) {
  const std::string bytes =
      "\x0a\x01n"
      "\x12\x14\x0a\x01x\x12\x01y\x22\x02"
      "FC\x2a\x08\x0a\x04"
      "axis\x18\x02"
      "\x3a\x01x\x42\x01y";
  NetDef def;
  ASSERT_TRUE(def.ParseFromString(bytes));
  const Net net = FromProto(def);
  ASSERT_EQ(net.ops.size(), 1);
  EXPECT_EQ(net.ops[0].type, "FC");
  EXPECT_EQ(net.ops[0].args.Int("axis"), 2);
  EXPECT_THAT(net.inputs, ElementsAre("x"));
  EXPECT_THAT(net.outputs, ElementsAre("y"));
  EXPECT_THAT(ToProto(net).SerializeAsString(), testing::StartsWith(bytes));
}

TEST(Options, AnUnavailableDeviceIsAnError) {
  EXPECT_THAT(ErrorOf([] { Workspace({.device = "tpu"}); }), AllOf(HasSubstr("tpu"), HasSubstr("cpu")));
  EXPECT_THROW(Workspace({.threads = -1}), Error);
}

}  // namespace
}  // namespace caffe2_lite
