#include "operators/cuda/runtime/gpu.h"

#include <algorithm>
#include <cstdint>
#include <limits>

namespace caffe2_lite::cuda {
namespace {

constexpr int kMinComputeCapability = 8;

std::string VersionText(int version) { return StrCat(version / 1000, '.', version % 1000 / 10); }

int AttributeOf(int gpu, cudaDeviceAttr attribute) {
  int value = 0;
  C2L_CUDA(cudaDeviceGetAttribute(&value, attribute, gpu));
  return value;
}

int CountGpus() {
  int driver = 0;
  C2L_CUDA(cudaDriverGetVersion(&driver));
  C2L_CHECK(driver > 0, "this machine has no NVIDIA driver");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  C2L_CHECK(status != cudaErrorInsufficientDriver, "the NVIDIA driver supports CUDA ", VersionText(driver),
            ", but the engine was built for ", VersionText(CUDART_VERSION));
  C2L_CHECK(status != cudaErrorNoDevice, "the NVIDIA driver finds no GPU");
  CheckStatus(status, "cudaGetDeviceCount");
  return count;
}

int Checked(int number) {
  const int count = CountGpus();
  C2L_CHECK(number < count, "GPUs are numbered from 0, and this process sees ", count);
  const int major = AttributeOf(number, cudaDevAttrComputeCapabilityMajor);
  C2L_CHECK(major >= kMinComputeCapability, "its compute capability is ", major, '.',
            AttributeOf(number, cudaDevAttrComputeCapabilityMinor), " but must be at least ", kMinComputeCapability,
            ".0");
  C2L_CHECK(AttributeOf(number, cudaDevAttrMemoryPoolsSupported) != 0, "its driver has no memory pools");
  return number;
}

}  // namespace

Gpu::Gpu(Device& device, int number)
    : device_(device), number_(Checked(number)), copies_(device, number, idle_queues_), conv_algorithms_(number) {
  const CurrentGpu current(number_);
  allocations_ = CreateCudaStream();
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = number_;
  C2L_CUDA(cudaMemPoolCreate(&pool_, &properties));
  uint64_t kept = std::numeric_limits<uint64_t>::max();
  C2L_CUDA(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept));
}

// Memory is freed in the order of the default stream, where another library may still be reading a result.
std::shared_ptr<void> Gpu::Allocate(size_t bytes) {
  const CurrentGpu current(number_);
  void* memory = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&memory, std::max<size_t>(bytes, 1), pool_, allocations_.get());
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    size_t free = 0;
    size_t total = 0;
    C2L_CUDA(cudaMemGetInfo(&free, &total));
    Fail(ErrorCode::kResource, "cuda:", number_, " is out of memory: ", bytes, " bytes are needed, and ", free, " of ",
         total, " are free outside the engine's pool");
  }
  CheckStatus(status, "cudaMallocFromPoolAsync");
  std::shared_ptr<void> owner(memory, [gpu = number_](void* freed) {
    ReleaseOn(gpu, [&] { C2L_CUDA(cudaFreeAsync(freed, cudaStreamLegacy)); });
  });
  C2L_CUDA(cudaStreamSynchronize(allocations_.get()));  // Only now may other streams use it.
  return owner;
}

void Gpu::Adopt(const void* data) const {
  const CurrentGpu current(number_);
  cudaPointerAttributes attributes = {};
  C2L_CUDA(cudaPointerGetAttributes(&attributes, data));
  const bool is_here = attributes.type == cudaMemoryTypeDevice && attributes.device == number_;
  C2L_CHECK(is_here || attributes.type == cudaMemoryTypeManaged, "the memory to wrap is not on cuda:", number_);
  C2L_CUDA(cudaStreamSynchronize(cudaStreamLegacy));
}

void Gpu::Copy(DeviceQueue::Direction direction, const void* from, void* to, size_t bytes) {
  const std::scoped_lock lock(copying_);
  try {
    copies_.Copy(direction, from, to, bytes);
    copies_.Synchronize();
  } catch (...) {
    copies_.Abandon();
    throw;
  }
}

}  // namespace caffe2_lite::cuda
