#include <array>

#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class RunInto : public testing::Test {
 protected:
  OutputBuffer BufferFor(const std::string& name, int index = 0) {
    return {name, DType::kFloat32, memory_[index].data(), 3};
  }

  const Predictor predictor_ = PredictorOf(ParseOnnx(17, R"(
      g (float[N] x) => (float[N] y, float[N] same, float[2] w) <float[2] w = {7, 8}> {
        negative = Neg(x)
        y = Relu(negative)
        same = Identity(x)
        found = NonZero(y)
        text = Cast<to = 8>(y)
      })"));
  const TensorMap inputs_ = {{"x", Floats({2}, {1, -2})}};
  std::array<std::array<float, 3>, 3> memory_ = {};
};

TEST_F(RunInto, WritesResultsInputsAndWeightsWithTheirShapes) {
  std::array buffers = {BufferFor("w", 0), BufferFor("y", 1), BufferFor("same", 2)};
  predictor_.RunInto(inputs_, buffers);
  EXPECT_THAT(memory_, ElementsAre(ElementsAre(7, 8, 0), ElementsAre(0, 2, 0), ElementsAre(1, -2, 0)));
  EXPECT_THAT(buffers[1].shape, ElementsAre(2));
  predictor_.RunInto({{"x", Floats({0}, {})}}, buffers);
  EXPECT_THAT(buffers[1].shape, ElementsAre(0));
}

TEST_F(RunInto, TakesAnyBlobThatIsFetched) {
  int64_t position = 0;
  std::array buffers = {BufferFor("negative"), OutputBuffer{"found", DType::kInt64, &position, 1}};
  predictor_.RunInto(inputs_, buffers, {.fetch = {"found", "negative"}});
  EXPECT_THAT(memory_[0], ElementsAre(-1, 2, 0));
  EXPECT_EQ(position, 1);
  EXPECT_THAT(buffers[1].shape, ElementsAre(1, 1));
}

TEST_F(RunInto, ABufferThatDoesNotFitChangesNone) {
  const auto error = [&](OutputBuffer second, const RunOptions& options = {}) {
    std::array buffers = {BufferFor("y"), std::move(second)};
    return ErrorOf([&] { predictor_.RunInto(inputs_, buffers, options); });
  };
  float* const data = memory_[1].data();
  EXPECT_THAT(error({"w", DType::kFloat32, data, 1}),
              HasSubstr("\"w\" is float32[2] but its buffer holds 1 of float32"));
  EXPECT_THAT(error({"w", DType::kInt32, data, 3}), HasSubstr("holds 3 of int32"));
  EXPECT_THAT(error({"w", DType::kFloat32, nullptr, 3}), HasSubstr("holds 0"));
  EXPECT_THAT(error(BufferFor("negative")), HasSubstr("\"negative\", which the call does not return"));
  EXPECT_THAT(error({"text", DType::kString, data, 3}, {.fetch = {"y", "text"}}), HasSubstr("no tensor of numbers"));
  EXPECT_THAT(memory_, Each(Each(0)));
}

}  // namespace
}  // namespace caffe2_lite
