// Using a Predictor and a Workspace as programs written for Caffe2 do.
#include <google/protobuf/text_format.h>

#include "caffe2_lite/export.h"
#include "caffe2_lite/net.pb.h"
#include "tests/support/onnx_files.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

NetDef Parse(const std::string& text) {
  NetDef net;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &net));
  return net;
}

NetDef Init() {
  return Parse(R"(
    op { output: "w" type: "GivenTensorFill" arg { name: "shape" ints: [1, 2] } arg { name: "values" floats: [2, 3] } }
    op { output: "b" type: "ConstantFill" arg { name: "shape" ints: 1 } }
    op { output: "data" type: "ConstantFill" arg { name: "shape" ints: 1 } })");
}

NetDef Predict() {
  return Parse(R"(
    name: "net"
    op { input: ["data", "w", "b"] output: "y" type: "FC" }
    op { input: "y" output: "y" type: "Clip" arg { name: "max" f: 10 } }
    op { input: "y" output: "minus" type: "Negative" }
    external_input: ["data", "w", "b"]
    external_output: ["y", "minus"])");
}

Tensor Data() { return Floats({2, 2}, {1, 1, 5, 5}); }
auto Is(float first, float second) { return TensorEq(Floats({2, 1}, {first, second})); }

TEST(Caffe2Habits, CallsWithAListOrAMap) {
  const Predictor predictor(Init(), Predict());
  EXPECT_THAT(predictor.input_names(), ElementsAre("data"));
  TensorList list;
  ASSERT_TRUE(predictor(TensorList{Data()}, &list));
  EXPECT_THAT(list, ElementsAre(Is(5, 10), Is(-5, -10)));
  ASSERT_TRUE(predictor(TensorList{Data(), Floats({1, 2}, {1, 0})}, &list));
  EXPECT_THAT(list, ElementsAre(Is(1, 5), Is(-1, -5)));
  ASSERT_TRUE(predictor(TensorMap{{"data", Data()}}, &list));
  EXPECT_THAT(list, ElementsAre(Is(5, 10), Is(-5, -10)));
  TensorMap map;
  ASSERT_TRUE(predictor(TensorMap{{"data", Data()}}, &map));
  EXPECT_THAT(map, ElementsAre(Pair("minus", Is(-5, -10)), Pair("y", Is(5, 10))));
  EXPECT_THAT(ErrorOf([&] { predictor(TensorList(9, Data()), &list); }), HasSubstr("the list has 9 inputs"));
}

TEST(Caffe2Habits, ReadsAParentWorkspaceAndLeavesItAlone) {
  Workspace parent;
  parent.RunNetOnce(Init());
  const Predictor predictor(NetDef(), Predict(), &parent);
  EXPECT_THAT(predictor.Run({{"data", Data()}}).at("y"), Is(5, 10));
  EXPECT_EQ(predictor.ws()->FetchBlob("w").tensor().raw_data(), parent.FetchBlob("w").tensor().raw_data());
  EXPECT_THAT(parent.Blobs(), ElementsAre("b", "data", "w"));
}

TEST(Caffe2Habits, CreatesANetBeforeFeedingItsInput) {
  Workspace workspace;
  workspace.RunNetOnce(Init());
  workspace.CreateNet(Predict());
  workspace.FeedBlob("data", Data());
  workspace.RunNet("net");
  EXPECT_THAT(workspace.FetchBlob("y").tensor(), Is(5, 10));
  EXPECT_THAT(workspace.Blobs(), ElementsAre("b", "data", "minus", "w", "y"));
}

TEST(Caffe2Habits, ExportsNetsAndPredictors) {
  const ScratchFolder folder;
  const ExportOptions options = {
      .inputs = {{.name = "data", .dtype = DType::kFloat32, .shape = {{{.symbol = "N"}, {2}}}}}};
  ExportOnnx(Init(), Predict(), folder / "nets.onnx", options);
  EXPECT_THAT(Predictor::Load(folder / "nets.onnx").Run({{"data", Data()}}).at("y"), Is(5, 10));
  Predictor predictor(Init(), Predict());
  predictor.ReplaceWeights({{"b", Floats({1}, {1})}});
  ExportOnnx(predictor, folder / "predictor.onnx", options);
  EXPECT_THAT(Predictor::Load(folder / "predictor.onnx").Run({{"data", Data()}}).at("y"), Is(6, 10));
}

}  // namespace
}  // namespace caffe2_lite
