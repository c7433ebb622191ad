// The part of the public API that only C++ has. python/service_test.py covers the rest.
#include "caffe2_lite/predictor.h"
#include "tests/support/onnx_models.h"
#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

Predictor SumAndDifference() {
  return PredictorOf(ParseOnnx(17, R"(g (float[N] z, float[N] a) => (float[N] y, float[N] b) <float[1] w = {2}> {
    y = Sub(z, a)
    b = Mul(y, w)
  })"));
}

TEST(Service, ACallByPositionKeepsTheModelsOrder) {
  const Predictor predictor = SumAndDifference();
  const std::vector<Blob> inputs = {Floats({1}, {5}), Floats({1}, {2})};
  const Results results = predictor.CallByPosition(inputs);
  EXPECT_THAT(*results.names, ElementsAre("y", "b"));
  EXPECT_THAT(results.blobs[0].tensor(), TensorEq(Floats({1}, {3})));
  EXPECT_THAT(results.blobs[1].tensor(), TensorEq(Floats({1}, {6})));
  EXPECT_THAT(ErrorOf([&] { predictor.CallByPosition(std::vector<Blob>(4, inputs[0])); }), HasSubstr("has 4 inputs"));
  const std::vector<NamedBlob> twice = {{"z", inputs[0]}, {"z", inputs[1]}};
  EXPECT_THAT(ErrorOf([&] { predictor.Call(twice); }), HasSubstr("\"z\" is fed twice"));
}

TEST(Service, AProfileAddsUpCallsAndOutlivesItsPredictor) {
  const TensorMap inputs = {{"z", Floats({1}, {5})}, {"a", Floats({1}, {2})}};
  Profile profile(/*max_events=*/3);
  {
    const Predictor predictor = SumAndDifference();
    for (int call = 0; call < 2; ++call) predictor.Run(inputs, {.profile = &profile});
  }
  EXPECT_THAT(profile.entries(), ElementsAre(Field(&Profile::Entry::calls, 2), Field(&Profile::Entry::calls, 2)));
  EXPECT_EQ(profile.events().size(), 3);
  PredictorOf(ParseOnnx(17, "g (float[N] z, float[N] a) => (float[N] y) { y = Div(z, a) }"))
      .Run(inputs, {.profile = &profile});
  EXPECT_EQ(profile.entries().back().type, "Div");
}

TEST(Service, ASerializedModelThatLacksATensorIsAnInvalidModel) {
  SerializedModel model = SumAndDifference().Serialize();
  const TensorMap inputs = {{"z", Floats({1}, {5})}, {"a", Floats({1}, {2})}};
  EXPECT_THAT(Predictor::Deserialize(model).Run(inputs).at("b"), TensorEq(Floats({1}, {6})));
  model.tensors.clear();
  EXPECT_THAT([&] { Predictor::Deserialize(model); },
              testing::Throws<Error>(testing::Property(&Error::code, ErrorCode::kInvalidModel)));
}

}  // namespace
}  // namespace caffe2_lite
