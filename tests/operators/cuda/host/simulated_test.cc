// What only the simulator can show: how much is copied, launched and waited for, and what happens when calls fail.
#include <cstdlib>
#include <memory>
#include <set>
#include <thread>

#include "predictor/predictor_access.h"
#include "tests/operators/cuda/on_gpu.h"
#include "tests/operators/cuda/simulator/simulator.h"

namespace caffe2_lite {
namespace {

using simulator::TheCounts;
using simulator::TheSettings;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsSupersetOf;

constexpr int64_t kSteps = 9;
constexpr size_t kWeightBytes = (8 * 8 * 3 + 8 + 8 * 2 + 8) * sizeof(float);

// A convolution, a pool, a product and an LSTM over the result.
NetPair Nets() {
  const auto fill = [](const std::string& name, const Shape& shape) {
    return Op{"GivenTensorFill", {}, {name}, {{"values", RandomFloats(shape)}}};
  };
  const Net step = {.name = "step",
                    .ops = {{"FC", {"h", "r", "rb"}, {"p"}}, {"LSTMUnit", {"t", "p", "c"}, {"h2", "c2"}}},
                    .inputs = {"t", "h", "c"},
                    .outputs = {"h2", "c2"}};
  return {{.name = "init", .ops = {fill("w", {8, 8, 3}), fill("b", {8}), fill("r", {8, 2}), fill("rb", {8})}},
          {.name = "predict",
           .ops = {{"Conv", {"x", "w", "b"}, {"conv"}, {}, "stem"},
                   {"Relu", {"conv"}, {"active"}},
                   {"MaxPool", {"active"}, {"pooled"}, {{"kernel_shape", Shape{2}}}},
                   {"BatchMatMul", {"pooled", "m"}, {"mixed"}},
                   {"Transpose", {"mixed"}, {"steps"}, {{"perm", Shape{2, 0, 1}}}},
                   {"RecurrentNetwork",
                    {"steps"},
                    {"y"},
                    {{"step_net", std::make_shared<const Net>(step)}, {"hidden_size", int64_t{2}}}}},
           .inputs = {"x", "m", "w", "b", "r", "rb"},
           .outputs = {"y"}}};
}

class Simulated : public testing::Test {
 protected:
  Simulated() { TheCounts() = {}; }
  ~Simulated() override { TheSettings() = {}; }

  Predictor Load(const Options& options = kCuda) const { return PredictorAccess::FromNets(nets_, options); }

  void ExpectRightAnswer(const Predictor& predictor) const {
    EXPECT_THAT(predictor.Run(feeds_).at("y"), TensorNear(expected_));
  }

  NetPair nets_ = Nets();
  const TensorMap feeds_ = {{"x", RandomFloats({1, 8, 10})}, {"m", RandomFloats({7, kSteps})}};
  const size_t feed_bytes_ = feeds_.at("x").nbytes() + feeds_.at("m").nbytes();
  const Tensor expected_ = Load(kPlain).Run(feeds_).at("y");
};

TEST_F(Simulated, TheHostCannotTouchDeviceMemory) {
  const Tensor tensor = Floats({1}, {1}).To("cuda");
  EXPECT_DEATH(static_cast<void>(*static_cast<const volatile float*>(tensor.device_data())), "");
}

TEST_F(Simulated, AWarmRunIsOneGraphBetweenItsCopiesAndOneWait) {
  const Predictor predictor = Load();
  ExpectRightAnswer(predictor);
  EXPECT_EQ(TheCounts().captures, 0);
  EXPECT_EQ(TheCounts().launches, 5 + 2 + kSteps);  // Two set the LSTM's states, and one takes each step.
  EXPECT_EQ(TheCounts().pools, 1);
  ExpectRightAnswer(predictor);
  EXPECT_EQ(TheCounts().captures, 1);

  TheCounts() = {};
  ExpectRightAnswer(predictor);
  EXPECT_EQ(TheCounts().graph_launches, 1);
  EXPECT_EQ(TheCounts().launches + TheCounts().captures + TheCounts().streams, 0);
  EXPECT_EQ(TheCounts().waits, 1);
  EXPECT_EQ(TheCounts().bytes_to_device, feed_bytes_);
  EXPECT_EQ(TheCounts().bytes_to_host, expected_.nbytes());
}

TEST_F(Simulated, DeviceFeedsAndFetchesAreNotCopied) {
  const Predictor predictor = Load();
  const TensorMap feeds = {{"x", feeds_.at("x").To("cuda")}, {"m", feeds_.at("m").To("cuda")}};
  predictor.Run(feeds);
  TheCounts() = {};
  std::vector<Tensor> results;
  results.reserve(3);
  for (int run = 0; run < 3; ++run) results.push_back(predictor.Run(feeds, {.keep_on_device = true}).at("y"));
  EXPECT_EQ(TheCounts().bytes_to_device + TheCounts().bytes_to_host, 0);
  for (const Tensor& result : results) EXPECT_THAT(result, TensorNear(expected_));
}

TEST_F(Simulated, WeightsAreUploadedOnceForAllShapesFetchesAndThreads) {
  const Predictor predictor = Load();
  const TensorMap batch = {{"x", RandomFloats({2, 8, 10})}, {"m", feeds_.at("m")}};
  ExpectRightAnswer(predictor);
  EXPECT_EQ(TheCounts().bytes_to_device, kWeightBytes + feed_bytes_);
  TheCounts() = {};
  predictor.Run(batch);
  predictor.Run(feeds_, {.fetch = {"mixed", "y"}});
  std::thread([&] { ExpectRightAnswer(predictor); }).join();
  EXPECT_EQ(TheCounts().bytes_to_device, 3 * feed_bytes_ + feeds_.at("x").nbytes());
}

TEST_F(Simulated, AWeightIsUploadedOnceWhateverItIsReshapedTo) {
  const Net net = {.name = "net",
                   .ops = {{"Shape", {"x"}, {"shape"}}, {"Reshape", {"w", "shape"}, {"t"}}, {"Add", {"x", "t"}, {"y"}}},
                   .outputs = {"y"}};
  const Tensor w = RandomFloats({12});
  CompiledNet gpu(net, {{"x", w.Reshaped({1, 12})}}, {{"w", w}}, kCuda);
  for (const int64_t rows : {1, 2, 3}) gpu.Run({{"x", w.Reshaped({rows, 12 / rows})}});
  EXPECT_EQ(TheCounts().bytes_to_device, (1 + 3) * w.nbytes());
}

TEST_F(Simulated, MemoryGoesWithThePredictorAndItsResults) {
  ExpectRightAnswer(Load());  // Its stream, with cuBLAS's workspace, waits for the next caller.
  const size_t before = simulator::AllocatedBytes();
  const Tensor result = Load().Run(feeds_, {.keep_on_device = true}).at("y");
  EXPECT_EQ(simulator::AllocatedBytes(), before + result.nbytes());
  EXPECT_THAT(result, TensorNear(expected_));
}

TEST_F(Simulated, AnAlgorithmIsChosenOnceForEachProblem) {
  const TensorMap feeds = {{"x", RandomFloats({3, 8, 10})}, {"m", feeds_.at("m")}};
  for (int load = 0; load < 2; ++load) Load().Run(feeds);
  EXPECT_EQ(TheCounts().algorithm_queries, 1);
}

TEST_F(Simulated, AConvolutionWithoutAnAlgorithmRunsOnTheCpu) {
  TheSettings().has_conv_algorithms = false;
  ExpectGpuAgrees({.ops = {{"Conv", {"x", "w"}, {"y"}}},
                   .feeds = {{"x", RandomFloats({1, 1, 77})}, {"w", RandomFloats({1, 1, 3})}},
                   .on_cpu = {"Conv"}});
}

TEST_F(Simulated, AGeneralAlgorithmServesWhenNoneIsRanked) {
  TheSettings().ranks_conv_algorithms = false;
  for (const char* type : {"Conv", "ConvTranspose"})
    ExpectOpAgrees(type, {RandomFloats({1, 1, 78}), RandomFloats({1, 1, 3})});
}

TEST_F(Simulated, AFailedCallLeavesItsStreamForTheNext) {
  const Predictor predictor = Load();
  ExpectRightAnswer(predictor);
  TheCounts() = {};
  EXPECT_THAT(ErrorOf([&] { predictor.Run({{"x", feeds_.at("x")}, {"m", feeds_.at("x")}}); }),
              HasSubstr("BatchMatMul"));
  ExpectRightAnswer(predictor);
  EXPECT_EQ(TheCounts().streams, 0);
}

// It needs a process that has used no GPU.
TEST_F(Simulated, AnotherGpuTakesNothingFromTheFirst) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    Load({.device = "cuda:1"}).Run(feeds_);
    std::_Exit(simulator::HasContext(0) ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST_F(Simulated, Tf32IsUsedOnlyWhenAskedFor) {
  Load().Run(feeds_);
  EXPECT_EQ(TheCounts().tf32_calls, 0);
  Load({.device = "cuda", .tf32 = true}).Run(feeds_);
  EXPECT_EQ(TheCounts().tf32_calls, 2);
}

TEST_F(Simulated, FastPrecisionUsesTf32InTheLayersThatAreNotKeptExact) {
  const auto tf32_calls = [&](std::vector<std::string> keep_exact) {
    TheCounts() = {};
    Load({.device = "cuda", .precision = Precision::kFast, .keep_exact = std::move(keep_exact)}).Run(feeds_);
    return TheCounts().tf32_calls;
  };
  EXPECT_EQ(tf32_calls({}), 2);
  EXPECT_EQ(tf32_calls({"stem"}), 1);
  EXPECT_EQ(tf32_calls({"mixed"}), 1);
  EXPECT_EQ(tf32_calls({"*"}), 0);
}

TEST_F(Simulated, AFallbackSplitsTheGraphInTwo) {
  nets_.predict.ops[2].device = "cpu";
  const Predictor predictor = Load();
  for (int run = 0; run < 2; ++run) ExpectRightAnswer(predictor);
  TheCounts() = {};
  ExpectRightAnswer(predictor);
  EXPECT_EQ(TheCounts().graph_launches, 2);
  EXPECT_EQ(TheCounts().waits, 2);
}

TEST_F(Simulated, OperatorsMayAskForDifferentGpus) {
  nets_.predict.ops[3].device = "cuda:1";
  const Predictor predictor = Load();
  for (int run = 0; run < 3; ++run) ExpectRightAnswer(predictor);
  EXPECT_EQ(Load({.device = "cuda:1"}).Run(feeds_, {.keep_on_device = true}).at("y").device(), "cuda:1");
}

TEST_F(Simulated, ANetsDeviceServesUnlessTheOptionsNameAGpu) {
  nets_.predict.device = "cuda:1";
  ExpectRightAnswer(Load(kTuned));
  EXPECT_GT(TheCounts().launches, 0);
  nets_.predict.device = "cpu";
  TheCounts() = {};
  ExpectRightAnswer(Load());
  EXPECT_GT(TheCounts().launches, 0);
}

TEST_F(Simulated, AGpuThatIsNotThereIsAnErrorWithItsCause) {
  const auto error = [&] { return ErrorOf([&] { Load({.device = "cuda:2"}); }); };
  EXPECT_THAT(error(), AllOf(HasSubstr("\"cuda:2\" is not available"), HasSubstr("sees 2")));
  TheSettings() = {.gpus = 3, .compute_capability = 7};
  EXPECT_THAT(error(), HasSubstr("compute capability is 7.0 but must be at least 8.0"));
  TheSettings() = {.gpus = 0};
  EXPECT_THAT(error(), HasSubstr("finds no GPU"));
  TheSettings() = {.driver_version = 11040};
  EXPECT_THAT(error(), HasSubstr("supports CUDA 11.4"));
  TheSettings() = {.driver_version = 0};
  EXPECT_THAT(error(), HasSubstr("no NVIDIA driver"));
  nets_.predict.ops[0].device = "cuda:2";
  EXPECT_THAT(ErrorOf([&] { Load(kTuned); }), AllOf(HasSubstr("Conv \"stem\""), HasSubstr("no NVIDIA driver")));
}

TEST_F(Simulated, ExhaustedMemoryIsAnErrorAndThePredictorRecovers) {
  const Predictor predictor = Load();
  for (const size_t room : {0, 900, 1200}) {
    TheSettings().memory_bytes = simulator::AllocatedBytes() + room;
    EXPECT_THAT(ErrorOf([&] { predictor.Run(feeds_); }), HasSubstr("cuda:0 is out of memory"));
  }
  TheSettings() = {};
  ExpectRightAnswer(predictor);
}

// A call that fails is reported, unless it only releases something or makes a graph. No answer is ever wrong.
TEST_F(Simulated, AnyCallMayFail) {
  ExpectRightAnswer(Load());
  std::set<std::string> reported;
  std::set<std::string> survived;
  for (int64_t calls = 0; calls == 0 || !TheCounts().failed_call.empty(); ++calls) {
    TheCounts() = {};
    TheSettings().calls_until_failure = calls;
    const Predictor predictor = Load();
    try {
      for (int run = 0; run < 3; ++run) ExpectRightAnswer(predictor);
      if (TheCounts().captures == 1 && TheCounts().graph_launches == 2) survived.insert(TheCounts().failed_call);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr(TheCounts().failed_call.substr(0, TheCounts().failed_call.find("_v2"))));
      reported.insert(TheCounts().failed_call);
    }
    TheSettings().calls_until_failure = -1;
    ExpectRightAnswer(predictor);
  }
  EXPECT_THAT(reported,
              IsSupersetOf({"cudaMallocFromPoolAsync", "cudaMemcpyAsync", "cudaLaunchKernel", "cudaGraphLaunch",
                            "cudaStreamSynchronize", "cublasGemmEx", "cudnnConvolutionForward"}));
  EXPECT_THAT(survived, testing::IsSubsetOf({"", "cudaGraphDestroy"}));
}

}  // namespace
}  // namespace caffe2_lite
