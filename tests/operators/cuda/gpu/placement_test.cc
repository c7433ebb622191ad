// Nets that span the host and the GPU, and tensors that stay on it.
#include <thread>

#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"
#include "predictor/predictor_access.h"
#include "tests/operators/cuda/on_gpu.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using GpuPlacement = GpuTest;

// y = 2 * Relu(x), and `same` is x itself.
Predictor Doubler(const Options& options = kCuda) {
  return PredictorAccess::FromNets(Import(ParseOnnx(17, R"(
      doubler (float[N] x) => (float[N] y, float[N] same) {
        positive = Relu(x)
        y = Add(positive, positive)
        same = Identity(x)
      })")),
                                   options);
}

TEST_F(GpuPlacement, AnOperatorWithoutAKernelRunsBetweenCopies) {
  ExpectGpuAgrees({.ops = {{"Exp", {"x"}, {"a"}},
                           {"CumSum", {"a", "axis"}, {"b"}},
                           {"Shrink", {"b"}, {"c"}},
                           {"Mul", {"a", "c"}, {"d"}},
                           {"Shrink", {"d"}, {"e"}},
                           {"Sub", {"e", "x"}, {"y"}}},
                   .feeds = {{"x", RandomFloats({5, 60})}},
                   .constants = {{"axis", Int64s({}, {1})}},
                   .outputs = {"y", "e"},
                   .on_cpu = {"CumSum", "Shrink", "Shrink"}});
}

// Softmax and Shrink each overwrite their input, which has already been copied to the other side.
TEST_F(GpuPlacement, ACopyIsNotReusedAfterItsSourceHasChanged) {
  ExpectGpuAgrees({.ops = {{"Exp", {"x"}, {"a"}},
                           {"Shrink", {"a"}, {"b"}},
                           {"Softmax", {"a"}, {"c"}},
                           {"Add", {"b", "c"}, {"d"}},
                           {"Shrink", {"c"}, {"e"}, {{"lambd", 0.1F}}},
                           {"Shrink", {"b"}, {"f"}, {{"bias", 0.4F}}},
                           {"Sum", {"d", "e", "f"}, {"y"}}},
                   .feeds = {{"x", RandomFloats({5, 6})}},
                   .on_cpu = {"Shrink", "Shrink", "Shrink"}});
}

TEST_F(GpuPlacement, TypesWithoutKernelsAndStringsStayOnTheHost) {
  const auto to = [](DType dtype) { return Args{{"to", static_cast<int64_t>(dtype)}}; };
  ExpectGpuAgrees({.ops = {{"Relu", {"x"}, {"a"}},
                           {"Cast", {"a"}, {"b"}, to(DType::kFloat64)},
                           {"Concat", {"b", "b"}, {"c"}, {{"axis", int64_t{1}}}},
                           {"Cast", {"c"}, {"d"}, to(DType::kString)},
                           {"Concat", {"d", "d"}, {"y"}, {{"axis", int64_t{0}}}}},
                   .feeds = {{"x", RandomFloats({2, 3})}},
                   .on_cpu = {"Cast", "Cast", "Concat"}});
}

TEST_F(GpuPlacement, AFedShapeIsWorkedOnByTheHost) {
  ExpectGpuAgrees({.ops = {{"Add", {"shape", "shape"}, {"doubled"}}, {"Expand", {"x", "doubled"}, {"y"}}},
                   .feeds = {{"x", RandomFloats({4, 1})}, {"shape", List({2, 3})}},
                   .on_cpu = {"Add"}});
}

TEST_F(GpuPlacement, SizesThatTheGpuComputes) {
  ExpectGpuAgrees({.ops = {{"Relu", {"x"}, {"a"}},
                           {"NonZero", {"a"}, {"places"}},
                           {"Transpose", {"places"}, {"coordinates"}},
                           {"GatherND", {"a", "coordinates"}, {"b"}},
                           {"ArgMax", {"b"}, {"end"}},
                           {"Slice", {"b", "start", "end"}, {"y"}}},
                   .feeds = {{"x", RandomFloats({9, 9})}},
                   .constants = {{"start", List({0})}},
                   .on_cpu = {"NonZero"}});
}

TEST_F(GpuPlacement, LoopsAndBranches) {
  const NetPair nets = Import(ParseOnnx(17, R"(
      looping (int64 count, float[2,3] x) => (float[2,3] y, float[N,2,3] all) {
        y, all = Loop(count, , x) <body = step (int64 i, bool go, float[2,3] a) => (bool on, float[2,3] b, float[2,3] c) {
          on = Identity(go)
          total = ReduceSum<keepdims = 0>(a)
          zero = Constant<value = float {0}>()
          is_low = Less(total, zero)
          b = If(is_low) <then_branch = t () => (float[2,3] r) { r = Exp(a) },
                          else_branch = e () => (float[2,3] r) { n = Abs(x) r = Sub(n, a) }>
          c = Mul(b, x)
        }>
      })"));
  const TensorMap feeds = {{"count", Int64s({}, {6})}, {"x", RandomFloats({2, 3})}};
  const TensorMap expected = PredictorAccess::FromNets(nets, kPlain).Run(feeds);
  for (const auto& [name, tensor] : PredictorAccess::FromNets(nets, kCuda).Run(feeds)) {
    EXPECT_THAT(tensor, TensorNear(expected.at(name)));
    EXPECT_EQ(tensor.device(), "cpu");
  }
}

TEST_F(GpuPlacement, AnOperatorsOwnDeviceIsHonouredAndNothingIsFusedAcrossIt) {
  std::vector<Op> ops = {
      {"FC", {"x", "w"}, {"a"}}, {"Relu", {"a"}, {"b"}}, {"Exp", {"b"}, {"c"}}, {"Tanh", {"c"}, {"y"}}};
  ops[1].device = "cpu";
  const GpuCase given = {.ops = ops,
                         .feeds = {{"x", RandomFloats({2, 3})}},
                         .constants = {{"w", RandomFloats({4, 3})}},
                         .on_cpu = {"Relu"}};
  EXPECT_THAT(ExpectGpuAgrees(given), ElementsAre("FC", "Relu", "ElementwiseChain"));

  ops[1].device = "cuda:0";
  CompiledNet mostly_cpu({.name = "net", .ops = ops, .outputs = {"b", "y"}}, given.feeds, given.constants, kTuned);
  const std::vector<Tensor> results = mostly_cpu.Run(given.feeds);
  EXPECT_THAT(mostly_cpu.NodeTypes(), ElementsAre("PackedFC", "Relu", "Exp", "Tanh"));
  EXPECT_EQ(results[0].device(), "cuda:0");
  EXPECT_EQ(results[1].device(), "cpu");
  EXPECT_THAT(
      results[1],
      TensorNear(RunOp(
          "Tanh", {RunOp("Exp", {RunOp("Relu", {RunOp("FC", {given.feeds.at("x"), given.constants.at("w")})})})})));
}

TEST_F(GpuPlacement, TensorsGoToTheGpuAndBack) {
  for (const int64_t size : {0, 1, 5'000'001}) {
    const Tensor host = RandomFloats({size});
    const Tensor moved = host.To("cuda");
    EXPECT_EQ(moved.device(), "cuda:0");
    EXPECT_EQ(moved.To("cuda:0").device_data(), moved.device_data());
    EXPECT_EQ(moved.To("cpu").device(), "cpu");
    EXPECT_THAT(moved.To("cpu"), TensorEq(host));
    EXPECT_THAT(moved.Reshaped({1, size}), TensorEq(host.Reshaped({1, size})));
  }
  const Tensor moved = Floats({1}, {1}).To("cuda");
  Tensor changed = moved;
  *changed.mutable_data<float>() = 2;
  EXPECT_EQ(changed.device(), "cpu");
  EXPECT_THAT(moved.Clone(), TensorEq(Floats({1}, {1})));
  EXPECT_THAT(ErrorOf([] { Tensor(DType::kString, {1}).To("cuda"); }), HasSubstr("strings"));
}

TEST_F(GpuPlacement, FeedsAndFetchesDeviceMemory) {
  const Predictor predictor = Doubler();
  const auto owner = std::make_shared<Tensor>(Floats({4}, {9, -1, 2, 3}).To("cuda"));
  Tensor x =
      Tensor::WrapOnDevice("cuda", DType::kFloat32, {3}, {owner, static_cast<const float*>(owner->device_data()) + 1});
  for (const float factor : {2.F, 4.F, 8.F}) {
    const TensorMap results = predictor.Run({{"x", x}}, {.keep_on_device = true});
    EXPECT_EQ(results.at("same").device(), "cuda:0");
    EXPECT_NE(results.at("same").device_data(), x.device_data());
    EXPECT_THAT(results.at("same"), TensorEq(x));
    x = results.at("y");
    EXPECT_EQ(x.device(), "cuda:0");
    EXPECT_THAT(x.Clone(), TensorEq(Floats({3}, {0, 2 * factor, 3 * factor})));
  }
  for (const Options& options : {kCuda, kTuned}) {
    for (const auto& [name, tensor] : Doubler(options).Run({{"x", x}})) EXPECT_EQ(tensor.device(), "cpu") << name;
    EXPECT_THAT(Doubler(options).Run({{"x", x}}).at("y"), TensorEq(Floats({3}, {0, 32, 48})));
  }
}

TEST_F(GpuPlacement, AKeptResultIsNeverAWeight) {
  const Predictor predictor = PredictorAccess::FromNets(Import(ParseOnnx(17, R"(
      folded (float[2,2] x) => (float[2,2] y, float[2,2] w) <int64 count = {3}, float[2,2] seed = {1, 2, 3, 4}> {
        w = Loop(count, , seed) <body = step (int64 i, bool go, float[2,2] a) => (bool on, float[2,2] b) {
          on = Identity(go)
          b = Tanh(a)
        }>
        y = Add(x, w)
      })")),
                                                        kCuda);
  const auto run = [&] { return predictor.Run({{"x", RandomFloats({2, 2})}}, {.keep_on_device = true}).at("w"); };
  const Tensor first = run();
  EXPECT_NE(run().device_data(), first.device_data());
}

TEST_F(GpuPlacement, MemoryIsWrappedInPlaceOnlyIfItIsAligned) {
  const auto owner = std::make_shared<Tensor>(As(DType::kFloat16, RandomFloats({520})).To("cuda"));
  const Tensor w = As(DType::kFloat16, RandomFloats({8, 8, 3, 3}));
  for (const int offset : {8, 1}) {
    const void* const address = static_cast<const uint16_t*>(owner->device_data()) + offset;
    const Tensor x = Tensor::WrapOnDevice("cuda", DType::kFloat16, {1, 8, 8, 8}, {owner, address});
    EXPECT_EQ(x.device_data() == address, offset == 8);
    EXPECT_THAT(RunOp("Conv", {x, w}, {}, kCuda), TensorNear(RunOp("Conv", {x, w}, {}, kPlain), 4e-3, 4e-3));
  }
}

TEST_F(GpuPlacement, HostMemoryCannotBeWrappedAsTheGpus) {
  EXPECT_THAT(ErrorOf([] { Tensor::WrapOnDevice("cuda", DType::kFloat32, {}, std::make_shared<float>()); }),
              HasSubstr("not on cuda:0"));
}

TEST_F(GpuPlacement, AWorkspaceKeepsItsBlobsOnItsDevice) {
  Workspace workspace(kCuda);
  workspace.FeedBlob("x", Floats({2, 2}, {1, -2, 3, -4}));
  workspace.FeedBlob("shape", List({4}));
  workspace.RunNetOnce(ToProto(Net{.name = "first", .ops = {{"Abs", {"x"}, {"w"}}}}));
  workspace.RunNetOnce(
      ToProto(Net{.name = "second", .ops = {{"FC", {"x", "w"}, {"t"}}, {"Reshape", {"t", "shape"}, {"y"}}}}));
  for (const char* name : {"x", "w", "t", "y"})
    EXPECT_EQ(workspace.FetchBlob(name).tensor().device(), "cuda:0") << name;
  EXPECT_EQ(workspace.FetchBlob("shape").tensor().device(), "cpu");
  EXPECT_THAT(workspace.FetchBlob("y").tensor(), TensorEq(Floats({4}, {-3, -5, -5, -7})));
}

TEST_F(GpuPlacement, ThreadsShareAPredictorAndItsGraphsSeeNewInputs) {
  const Predictor predictor = PredictorAccess::FromNets(Import(ParseOnnx(17, R"(
      square (float[N,N] x) => (float[N,N] y) {
        product = MatMul(x, x)
        y = Add(product, x)
      })")),
                                                        kCuda);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int run = 0; run < 30; ++run) {
        const int64_t n = 1 + run % 3 * 20;
        const auto value = static_cast<float>(thread + run);
        EXPECT_THAT(predictor.Run({{"x", Floats({n, n}, std::vector(n * n, value))}}).at("y"),
                    TensorEq(Floats({n, n}, std::vector(n * n, static_cast<float>(n) * value * value + value))));
      }
    });
  }
}

}  // namespace
}  // namespace caffe2_lite
