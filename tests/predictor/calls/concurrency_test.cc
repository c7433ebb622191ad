// Many threads on one Predictor, and the threads of the pool.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "caffe2_lite/execution/workspace_access.h"
#include "predictor/predictor_access.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr int64_t kWidth = 256;

Tensor Filled(const Shape& shape, float value) {
  Tensor tensor(DType::kFloat32, shape);
  std::fill_n(tensor.mutable_data<float>(), tensor.size(), value);
  return tensor;
}

// Each element of y is x times w squared, if all of x are the same, and all of w are w / kWidth.
Predictor TwoLayers(int threads) {
  onnx::ModelProto model = ParseOnnx(17, R"(g (float[N, 256] x) => (float[N, 256] y) <float[1] w = {0}> {
    hidden = MatMul(x, w)
    positive = Relu(hidden)
    y = MatMul(positive, w)
  })");
  onnx::TensorProto& w = *model.mutable_graph()->mutable_initializer(0);
  w.set_dims(0, kWidth);
  w.add_dims(kWidth);
  w.clear_float_data();
  for (int i = 0; i < kWidth * kWidth; ++i) w.add_float_data(1.F / kWidth);
  return PredictorAccess::FromNets(Import(model), {.threads = threads});
}

bool AnswersRight(const Predictor& predictor) {
  return ToDoubles(predictor.Run({{"x", Filled({64, kWidth}, 3)}}).at("y")) == std::vector<double>(64 * kWidth, 3);
}

// For each thread, "R" if it is running and "S" if it sleeps.
std::string ThreadStates() {
  std::string states;
  for (const fs::directory_entry& thread : fs::directory_iterator("/proc/self/task")) {
    std::string line;
    std::getline(std::ifstream(thread.path() / "stat"), line);
    states += line.substr(line.rfind(')') + 2, 1);
  }
  return states;
}

bool HoldsInAChild(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) _exit(condition() ? 0 : 1);
  int status = 1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Concurrency, CallsSurviveBadInputsDeadlinesNewWeightsAndTrimming) {
  Predictor predictor = TwoLayers(3);
  const auto call = [&](int thread) {
    for (int i = 0; i < 40; ++i) {
      const TensorMap inputs = {{"x", Filled({1 + (thread * 7 + i) % 23, kWidth}, static_cast<float>(thread))}};
      if (i % 5 == 0) {
        EXPECT_THROW(predictor.Run({{"x", Filled({2, 3}, 0)}}), Error);
        EXPECT_THROW(predictor.Run(inputs, {.deadline = std::chrono::steady_clock::now()}), Interrupted);
      }
      const RunOptions options = {.fetch = {"y", i % 3 == 0 ? "hidden" : "y"}};
      EXPECT_THAT(ToDoubles(predictor.Run(inputs, options).at("y")),
                  testing::AnyOf(testing::Each(thread), testing::Each(4 * thread)));
    }
  };
  std::vector<std::jthread> callers;
  for (int thread = 1; thread <= 6; ++thread) callers.emplace_back(call, thread);
  for (int i = 0; i < 10; ++i) {
    predictor.ReplaceWeights({{"w", Filled({kWidth, kWidth}, static_cast<float>(1 + i % 2) / kWidth)}});
    predictor.TrimMemory();
  }
}

TEST(Concurrency, CallersShareThePackedWeights) {
  const auto packings = [](int count) {
    const Predictor predictor = TwoLayers(1);
    std::vector<std::thread> callers(count);
    for (std::thread& caller : callers) caller = std::thread([&] { EXPECT_TRUE(AnswersRight(predictor)); });
    for (std::thread& caller : callers) caller.join();
    predictor.TrimMemory();
    EXPECT_TRUE(AnswersRight(predictor));
    return WorkspaceAccess::RuntimeOf(*predictor.ws()).cache.misses();
  };
  EXPECT_GT(packings(1), 0);
  EXPECT_EQ(packings(8), packings(1));
}

TEST(Concurrency, AnIdlePoolSleeps) {
  ASSERT_TRUE(AnswersRight(TwoLayers(3)));
  ASSERT_GE(ThreadStates().size(), 3);
  for (int tries = 0; tries < 1000 && std::ranges::count(ThreadStates(), 'R') > 1; ++tries)
    std::this_thread::sleep_for(10ms);
  EXPECT_EQ(std::ranges::count(ThreadStates(), 'R'), 1);
}

TEST(ForkedChild, StartsNoThreadIfItAsksForOne) {
  EXPECT_TRUE(HoldsInAChild([] {
    const size_t before = ThreadStates().size();  // ThreadSanitizer may have a thread of its own.
    return AnswersRight(TwoLayers(1)) && ThreadStates().size() == before;
  }));
}

TEST(ForkedChild, RunsItsParentsPredictorOnThreadsOfItsOwn) {
  const Predictor predictor = TwoLayers(3);
  ASSERT_TRUE(AnswersRight(predictor));
  EXPECT_TRUE(HoldsInAChild([&] { return AnswersRight(predictor) && ThreadStates().size() == 3; }));
  EXPECT_TRUE(AnswersRight(predictor));
}

}  // namespace
}  // namespace caffe2_lite
