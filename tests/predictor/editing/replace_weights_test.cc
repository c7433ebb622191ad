#include <atomic>
#include <thread>

#include "caffe2_lite/execution/workspace_access.h"
#include "predictor/predictor_access.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::AnyOf;
using testing::HasSubstr;

// y = (x * -a) * -b, where a and b are square.
Predictor TwoLayers(const std::string& batch = "1") {
  return PredictorOf(ParseOnnx(17, "g (float[" + batch + R"(, 2] x) => (float[N, 2] y)
    <float[2, 2] a = {1, 0, 0, 1}, float[2, 2] b = {2, 0, 0, 3}> {
      minus_a = Neg(a)
      minus_b = Neg(b)
      hidden = MatMul(x, minus_a)
      y = MatMul(hidden, minus_b)
    })"));
}

Tensor Diagonal(float value) { return Floats({2, 2}, {value, 0, 0, value}); }
Tensor Y(const Predictor& predictor) { return predictor.Run({{"x", Floats({1, 2}, {1, 1})}}).at("y"); }
const void* AddressOf(const Predictor& predictor, const std::string& name) {
  return predictor.ws()->FetchBlob(name).tensor().raw_data();
}
int64_t Packings(const Predictor& predictor) { return WorkspaceAccess::RuntimeOf(*predictor.ws()).cache.misses(); }

TEST(ReplaceWeights, ChangesEveryCopyAndEveryFormOfCall) {
  Predictor predictor = TwoLayers();
  const Predictor copy = predictor;
  const auto hidden = [&] { return copy.Run({{"x", Floats({1, 2}, {1, 1})}}, {.fetch = {"hidden"}}).at("hidden"); };
  EXPECT_THAT(hidden(), TensorEq(Floats({1, 2}, {-1, -1})));
  predictor.ReplaceWeights({{"a", Diagonal(10)}});
  EXPECT_THAT(Y(copy), TensorEq(Floats({1, 2}, {20, 30})));
  EXPECT_THAT(hidden(), TensorEq(Floats({1, 2}, {-10, -10})));
}

TEST(ReplaceWeights, AComputedWeightKeepsItsNewValueWhenItsSourceChanges) {
  Predictor predictor = TwoLayers();
  predictor.ReplaceWeights({{"minus_a", Diagonal(1)}});
  predictor.ReplaceWeights({{"a", Diagonal(10)}});
  EXPECT_THAT(Y(predictor), TensorEq(Floats({1, 2}, {-2, -3})));
}

TEST(ReplaceWeights, ComputesAndPacksOnlyWhatDependsOnThem) {
  for (const char* batch : {"1", "N"}) {
    SCOPED_TRACE(batch);
    Predictor predictor = TwoLayers(batch);
    Y(predictor);
    const int64_t for_both = Packings(predictor);
    ASSERT_GT(for_both, 0);
    const void* const untouched = AddressOf(predictor, "minus_b");
    predictor.ReplaceWeights({{"a", Diagonal(10)}});
    EXPECT_THAT(Y(predictor), TensorEq(Floats({1, 2}, {20, 30})));
    EXPECT_EQ(AddressOf(predictor, "minus_b"), untouched);
    EXPECT_EQ(Packings(predictor) - for_both, for_both / 2);
  }
}

TEST(ReplaceWeights, ACallThatHasBegunKeepsTheOldValues) {
  Predictor predictor = TwoLayers();
  std::shared_ptr<const Model> begun = PredictorAccess::ModelOf(predictor);
  predictor.ReplaceWeights({{"a", Diagonal(10)}});
  const TensorMap inputs = {{"x", Floats({1, 2}, {1, 1})}};
  EXPECT_THAT(begun->Run({ToNamedBlobs(inputs), {}}).ToTensorMap().at("y"), TensorEq(Floats({1, 2}, {2, 3})));
  const std::weak_ptr<const Model> old = std::exchange(begun, nullptr);
  EXPECT_TRUE(old.expired());
}

TEST(ReplaceWeights, NoCallSeesAMixOfOldAndNew) {
  Predictor predictor = TwoLayers();
  const auto replace = [&](float value) { predictor.ReplaceWeights({{"a", Diagonal(value)}, {"b", Diagonal(value)}}); };
  replace(1);
  std::atomic<bool> is_done = false;
  const auto serve = [&] {
    while (!is_done) EXPECT_THAT(Y(predictor).data<float>()[0], AnyOf(1, 9));
  };
  const std::jthread first(serve);
  const std::jthread second(serve);
  for (int i = 0; i < 200; ++i) replace(i % 2 == 0 ? 3 : 1);
  is_done = true;
}

TEST(ReplaceWeights, ChangesNothingAfterAnError) {
  Predictor predictor = TwoLayers();
  const auto error = [&](const std::string& name, const Tensor& value) {
    return ErrorOf([&] { predictor.ReplaceWeights({{"a", Diagonal(10)}, {name, value}}); });
  };
  EXPECT_THAT(error("b", Floats({2}, {1, 2})), HasSubstr("\"b\" is float32[2] but the weight is float32[2,2]"));
  EXPECT_THAT(error("b", Int64s({2, 2}, {1, 2, 3, 4})), HasSubstr("is int64[2,2]"));
  EXPECT_THAT(error("hidden", Diagonal(1)), HasSubstr("\"hidden\" is no weight"));
  EXPECT_THAT(error("minus_c", Diagonal(1)), HasSubstr("Did you mean \"minus_a\""));
  EXPECT_THAT(Y(predictor), TensorEq(Floats({1, 2}, {2, 3})));
}

TEST(ReplaceWeights, RefusesAValueWithWhichTheModelCannotRun) {
  Predictor predictor =
      PredictorOf(ParseOnnx(17, "g (float[1, 2] x) => (float[2] y) <int64[1] s = {2}> { y = Reshape(x, s) }"));
  EXPECT_THAT(ErrorOf([&] { predictor.ReplaceWeights({{"s", Int64s({1}, {3})}}); }), HasSubstr("Reshape"));
  EXPECT_THAT(Y(predictor), TensorEq(Floats({2}, {1, 1})));
}

}  // namespace
}  // namespace caffe2_lite
