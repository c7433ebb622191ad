#include <thread>

#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"
#include "caffe2_lite/onnx_node.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Pair;

// y = Relu(x * -w + b).
onnx::ModelProto Layer() {
  return ParseOnnx(17, R"(
    layer (float[batch, 2] x, float[1] b) => (float[batch, 1] y) <float[2, 1] w = {1, 2}, float[1] b = {10}> {
      v = Neg(w)
      product = MatMul(x, v)
      sum = Add(product, b)
      y = Relu(sum)
    })");
}

const Tensor& X() {
  static const Tensor x = Floats({2, 2}, {1, 1, 5, 5});
  return x;
}

TEST(Predictor, ReportsItsInputsAndOutputs) {
  const Predictor predictor = PredictorOf(Layer());
  EXPECT_THAT(predictor.input_names(), ElementsAre("x", "b"));
  EXPECT_THAT(predictor.output_names(), ElementsAre("y"));
  EXPECT_EQ(predictor.inputs()[0].dtype, DType::kFloat32);
  EXPECT_THAT(*predictor.inputs()[0].shape, ElementsAre(Dimension{.symbol = "batch"}, Dimension{.size = 2}));
  EXPECT_TRUE(predictor.inputs()[1].has_default);
  EXPECT_THAT(predictor.ws()->FetchBlob("v").tensor(), TensorEq(Floats({2, 1}, {-1, -2})));
  EXPECT_EQ(predictor.def().op_size(), 3);
  EXPECT_TRUE(Predictor::SupportsDevice("cpu"));
  EXPECT_FALSE(Predictor::SupportsDevice("cuda:99"));
}

TEST(Predictor, FetchesBlobsThatWouldBeFusedAway) {
  const Predictor predictor = PredictorOf(Layer());
  EXPECT_THAT(predictor.Run({{"x", X()}}), ElementsAre(Pair("y", TensorEq(Floats({2, 1}, {7, 0})))));
  EXPECT_THAT(predictor.Run({{"x", X()}}, {.fetch = {"sum", "product"}}),
              ElementsAre(Pair("product", TensorEq(Floats({2, 1}, {-3, -15}))),
                          Pair("sum", TensorEq(Floats({2, 1}, {7, -5})))));
  EXPECT_THAT(predictor.Run({}, {.fetch = {"w"}}), ElementsAre(Key("w")));
}

TEST(Predictor, AFeedStandsInForAnyBlobForOneCall) {
  const Predictor predictor = PredictorOf(Layer());
  EXPECT_THAT(predictor.Run({{"x", X()}, {"b", Floats({1}, {20})}})["y"], TensorEq(Floats({2, 1}, {17, 5})));
  EXPECT_THAT(predictor.Run({{"x", X()}, {"w", Floats({2, 1}, {0, -1})}})["y"], TensorEq(Floats({2, 1}, {11, 15})));
  EXPECT_THAT(predictor.Run({{"product", Floats({1, 1}, {1})}})["y"], TensorEq(Floats({1, 1}, {11})));
  EXPECT_THAT(predictor.Run({{"x", X()}})["y"], TensorEq(Floats({2, 1}, {7, 0})));
}

TEST(Predictor, NamesTheCulpritOfABadCall) {
  const Predictor predictor = PredictorOf(Layer());
  EXPECT_THAT(ErrorOf([&] { predictor.Run({}); }), HasSubstr("\"x\" was not fed"));
  EXPECT_THAT(ErrorOf([&] { predictor.Run({{"X", X()}}); }),
              AllOf(HasSubstr("no blob \"X\""), HasSubstr("takes \"x\"")));
  EXPECT_THAT(ErrorOf([&] { predictor.Run({{"x", X()}}, {.fetch = {"z"}}); }), HasSubstr("no blob \"z\" to fetch"));
  for (const Tensor& bad : {Floats({2}, {1, 1}), Floats({1, 3}, {1, 1, 1}), Int64s({1, 2}, {1, 1})}) {
    EXPECT_THAT(ErrorOf([&] { predictor.Run({{"x", bad}}); }),
                AllOf(HasSubstr("\"x\""), HasSubstr("float32[batch,2]")));
  }
}

TEST(Predictor, ResultsOutliveTheBufferTheInputsAndThePredictor) {
  auto memory = std::make_shared<std::array<float, 2>>(std::array{1.F, 2.F});
  TensorMap results;
  {
    std::string bytes = Layer().SerializeAsString();
    const Predictor predictor = Predictor::LoadFromBuffer(std::as_bytes(std::span(bytes)));
    std::ranges::fill(bytes, 0);
    results = predictor.Run({{"x", Tensor::Wrap(DType::kFloat32, {1, 2}, memory)}}, {.fetch = {"x", "w", "y"}});
  }
  memory->fill(0);
  EXPECT_THAT(results["x"], TensorEq(Floats({1, 2}, {1, 2})));
  EXPECT_THAT(results["w"], TensorEq(Floats({2, 1}, {1, 2})));
  EXPECT_THAT(results["y"], TensorEq(Floats({1, 1}, {5})));
}

TEST(Predictor, IsMadeFromTwoNets) {
  const Net init = {.name = "init", .ops = {{"GivenTensorFill", {}, {"w"}, {{"values", Floats({}, {3})}}}}};
  const Net predict = {.name = "predict", .ops = {{"Mul", {"x", "w"}, {"y"}}}, .inputs = {"x", "w"}, .outputs = {"y"}};
  const Predictor predictor(ToProto(init), ToProto(predict));
  EXPECT_THAT(predictor.input_names(), ElementsAre("x"));
  EXPECT_THAT(predictor.Run({{"x", Floats({1}, {2})}})["y"], TensorEq(Floats({1}, {6})));
}

TEST(Predictor, ServesManyThreadsWithChangingShapesAndFetches) {
  const Predictor predictor = PredictorOf(Layer());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&predictor, thread] {
      for (int64_t batch = 0; batch < 60; ++batch) {
        const std::string name = batch % 3 == 0 ? "sum" : "y";
        const Tensor x = Floats({batch, 2}, std::vector<float>(2 * batch, thread));
        EXPECT_THAT(predictor.Run({{"x", x}}, {.fetch = {name}})[name],
                    TensorEq(Floats({batch, 1}, std::vector<float>(batch, 10 - 3 * thread))));
      }
    });
  }
}

// Older versions of ONNX's text syntax cannot declare a sequence.
void DeclareSequence(onnx::ValueInfoProto& info) {
  const onnx::TypeProto element = info.type();
  *info.mutable_type()->mutable_sequence_type()->mutable_elem_type() = element;
}

TEST(Predictor, RunBlobsReturnsSequencesThatOwnTheirMemory) {
  onnx::ModelProto model =
      ParseOnnx(17, "append (float[N] old, float[N] x) => (float[N] new) { new = SequenceInsert(old, x) }");
  DeclareSequence(*model.mutable_graph()->mutable_input(0));
  DeclareSequence(*model.mutable_graph()->mutable_output(0));
  const Predictor predictor = PredictorOf(model);
  const auto memory = std::make_shared<float>(7);
  const Tensor view = Tensor::Wrap(DType::kFloat32, {1}, memory);
  const Blob result = predictor.RunBlobs({{"old", Blob(Blob::Sequence{view})}, {"x", view}}).at("new");
  *memory = 0;
  ASSERT_EQ(result.sequence().size(), 2);
  for (const Blob& element : result.sequence()) EXPECT_THAT(element.tensor(), TensorEq(Floats({1}, {7})));
}

TEST(Predictor, RunReturnsOnlyTensors) {
  onnx::ModelProto model = ParseOnnx(17, "wrap (float[2, 2] x) => (float[2, 2] y) { y = SequenceConstruct(x) }");
  DeclareSequence(*model.mutable_graph()->mutable_output(0));
  const Predictor predictor = PredictorOf(model);
  EXPECT_THAT([&] { predictor.Run({{"x", X()}}); }, testing::ThrowsMessage<Error>(HasSubstr("use RunBlobs")));
}

TEST(RunOnnxNode, RunsOneNode) {
  const std::vector<Blob> results = RunOnnxNode(Layer().graph().node(0).SerializeAsString(), {Floats({2}, {1, -2})});
  ASSERT_EQ(results.size(), 1);
  EXPECT_THAT(results[0].tensor(), TensorEq(Floats({2}, {-1, 2})));
  EXPECT_THAT([] { RunOnnxNode("\xff", {}); }, testing::ThrowsMessage<Error>(HasSubstr("not an ONNX NodeProto")));
}

}  // namespace
}  // namespace caffe2_lite
