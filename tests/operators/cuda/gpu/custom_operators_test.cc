#include <cuda_runtime_api.h>

#include <algorithm>

#include "caffe2_lite/plugin.h"
#include "tests/operators/cuda/on_gpu.h"

namespace caffe2_lite {
namespace {

// The second half of a vector.
struct Tail {
  static constexpr plugin::Arity kInputs = {1, 1}, kOutputs = {1, 1};

  explicit Tail(plugin::Node& /*node*/) {}

  void Infer(plugin::Shapes& shapes) const { shapes.SetOutput(0, DType::kFloat32, {shapes.Input(0).size() / 2}); }
  void Run(plugin::Call& call) const {
    const int64_t half = call.Input(0).size() / 2;
    std::copy_n(call.Input(0).data<float>() + half, half, call.Output<float>(0, {half}));
  }
};

struct CudaTail : Tail {
  using Tail::Tail;

  void RunCuda(plugin::Call& call, void* stream) const {
    const int64_t half = call.Input(0).size() / 2;
    const cudaError_t status =
        cudaMemcpyAsync(call.Output<float>(0, {half}), call.Input(0).data<float>() + half, half * sizeof(float),
                        cudaMemcpyDeviceToDevice, static_cast<cudaStream_t>(stream));
    plugin::Check(status == cudaSuccess, cudaGetErrorString(status));
  }
};

void AddTails(plugin::Registry& registry) {
  registry.Add<Tail>("test", "Tail");
  registry.Add<CudaTail>("test", "CudaTail");
}

using GpuCustomOperators = GpuTest;

TEST_F(GpuCustomOperators, RunOnTheGpuIfTheyHaveAKernelForIt) {
  plugin::Register<AddTails>();
  std::vector<Op> ops = {
      {"Exp", {"x"}, {"a"}}, {"CudaTail", {"a"}, {"b"}}, {"Tail", {"b"}, {"c"}}, {"Relu", {"c"}, {"y"}}};
  ops[1].domain = ops[2].domain = "test";
  ExpectGpuAgrees({.ops = ops, .feeds = {{"x", RandomFloats({4000})}}, .on_cpu = {"test::Tail"}});
}

}  // namespace
}  // namespace caffe2_lite
