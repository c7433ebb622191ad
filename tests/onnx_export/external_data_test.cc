#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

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

// The two models' weights lie at different offsets, so a mixture gives zeros or the other's values.
TEST(ExternalData, IsReplacedWithItsModelWheneverItIsReadOrItsWriterIsKilled) {
  const ScratchFolder folder;
  const auto weights = [](int version) {
    const Shape shape = {20'000 + 5'000 * version};
    const Tensor values = Floats(shape, std::vector<float>(shape[0], static_cast<float>(version)));
    return TensorMap{{"a", values}, {"b", values}};
  };
  const auto write = [&](int version) { WriteOnnx(WithWeights(weights(version)), folder / "model.onnx", 0); };
  const auto expect_whole = [&] {
    const TensorMap loaded = Predictor::Load(folder / "model.onnx").Run({});
    const int version = loaded.at("a").size() == weights(1).at("a").size() ? 1 : 2;
    for (const auto& [name, tensor] : weights(version)) EXPECT_THAT(loaded.at(name), TensorEq(tensor));
  };
  write(1);
  for (int round = 0; round < 40; ++round) {
    const pid_t writer = fork();
    if (writer == 0) {
      for (int i = 0; i < 4; ++i) write(1 + i % 2);
      _exit(0);
    }
    for (int load = 0; load < round; ++load) expect_whole();
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
    expect_whole();
  }
  write(1);
  std::vector<std::string> names = FileNamesIn(folder.path());
  std::erase_if(names, [](const std::string& name) { return name.ends_with(".partial"); });
  EXPECT_THAT(names, ElementsAre("model.onnx", "model.onnx.data"));
}

}  // namespace
}  // namespace caffe2_lite
