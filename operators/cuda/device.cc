// The CUDA device, and the library's one entry point.
#include "caffe2_lite/device/device.h"

#include <optional>

#include "caffe2_lite/operator/custom.h"
#include "operators/cuda/request.h"
#include "operators/cuda/runtime/gpu.h"
#include "operators/cuda/runtime/queue.h"

namespace caffe2_lite::cuda {

// Each is in its file under operators/cuda/operators.
void AddAttention(KernelTable& table);
void AddConv(KernelTable& table);
void AddElementwise(KernelTable& table);
void AddGather(KernelTable& table);
void AddMatMul(KernelTable& table);
void AddNormalization(KernelTable& table);
void AddPool(KernelTable& table);
void AddRecurrent(KernelTable& table);
void AddReduce(KernelTable& table);
void AddResample(KernelTable& table);
void AddViews(KernelTable& table);

namespace {

class CudaDevice final : public Device {
 public:
  CudaDevice(int number, Use use) : number_(number) {
    for (const auto add : {AddAttention, AddConv, AddElementwise, AddGather, AddMatMul, AddNormalization, AddPool,
                           AddRecurrent, AddReduce, AddResample, AddViews}) {
      add(kernels_);
    }
    if (use == Use::kRunning) gpu_.emplace(*this, number);
  }

  std::string name() const override { return StrCat("cuda:", number_); }
  std::shared_ptr<void> Allocate(size_t bytes) override { return gpu().Allocate(bytes); }
  void Adopt(const void* data) override { gpu().Adopt(data); }

  void Copy(DeviceQueue::Direction direction, const void* from, void* to, size_t bytes) override {
    gpu().Copy(direction, from, to, bytes);
  }

  std::unique_ptr<DeviceQueue> CreateQueue() override { return gpu().CreateQueue(); }
  bool HasKernels(std::string_view type) const override { return kernels_.contains(type); }

  Kernel PrepareKernel(const Node& node, PrepareContext& ctx) override {
    if (const CustomOperator* custom = CustomOperator::Of(*node.op)) {
      Kernel kernel = custom->CudaKernel(ctx, [](const RunContext& run) -> void* { return GpuQueue::Of(run).Raw(); });
      Require(kernel != nullptr, "its plug-in has no CUDA kernel");
      return kernel;
    }
    const auto found = kernels_.find(node.type());
    Require(found != kernels_.end(), "no CUDA kernel");
    for (int i = 0; i < ctx.num_inputs(); ++i) CountOf(ctx.HasInput(i) ? ctx.Input(i).size() : 0);
    for (int i = 0; i < ctx.num_outputs(); ++i) CountOf(ctx.Output(i).size());
    return found->second({node, ctx, gpu_ ? &*gpu_ : nullptr});
  }

 private:
  Gpu& gpu() {
    C2L_CHECK(gpu_, name(), " is open only for planning");
    return *gpu_;
  }

  int number_;
  KernelTable kernels_;
  std::optional<Gpu> gpu_;
};

}  // namespace
}  // namespace caffe2_lite::cuda

namespace caffe2_lite {

Device* C2lCreateCudaDevice(int number, Device::Use use) { return new cuda::CudaDevice(number, use); }

}  // namespace caffe2_lite
