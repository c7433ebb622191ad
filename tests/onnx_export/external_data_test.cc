#include "onnx_export/export.h"
#include "tests/support/onnx_files.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;

// Returns its weights.
Net WithWeights(const TensorMap& weights) {
  Net net = {.name = "weights"};
  for (const auto& [name, tensor] : weights) {
    net.ops.push_back({"GivenTensorFill", {}, {name}, {{"values", tensor}}});
    net.outputs.push_back(name);
    net.output_info.push_back({.name = name, .dtype = tensor.dtype()});
  }
  return net;
}

TEST(ExternalData, TakesTheLargeTensorsOfALargeModel) {
  const ScratchFolder folder;
  const TensorMap weights = {{"a", RandomFloats({3, 333})}, {"b", RandomFloats({500})}, {"small", RandomFloats({2})}};
  WriteOnnx(WithWeights(weights), folder / "inline.onnx");
  WriteOnnx(WithWeights(weights), folder / "model.onnx", /*inline_limit=*/5000);
  EXPECT_THAT(FileNamesIn(folder.path()), ElementsAre("inline.onnx", "model.onnx", "model.onnx.data"));
  EXPECT_LT(ReadFile(folder / "model.onnx").size(), 1000);
  const TensorMap loaded = Predictor::Load(folder / "model.onnx").Run({});
  for (const auto& [name, tensor] : weights) EXPECT_THAT(loaded.at(name), TensorEq(tensor));
}

TEST(ExternalData, AFailedWriteLeavesTheOldFiles) {
  const ScratchFolder folder;
  const Tensor old = RandomFloats({500});
  WriteOnnx(WithWeights({{"w", old}}), folder / "model.onnx", /*inline_limit=*/0);
  const FileSizeLimit limit(3000);
  ErrorOf([&] { WriteOnnx(WithWeights({{"w", RandomFloats({5000})}}), folder / "model.onnx", /*inline_limit=*/0); });
  EXPECT_THAT(FileNamesIn(folder.path()), ElementsAre("model.onnx", "model.onnx.data"));
  EXPECT_THAT(Predictor::Load(folder / "model.onnx").Run({}).at("w"), TensorEq(old));
}

}  // namespace
}  // namespace caffe2_lite
