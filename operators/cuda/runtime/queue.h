#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <type_traits>
#include <vector>

#include "caffe2_lite/device/device.h"
#include "operators/cuda/kernels/block.h"
#include "operators/cuda/kernels/entry.h"
#include "operators/cuda/runtime/graph_cache.h"
#include "operators/cuda/runtime/staging.h"
#include "operators/cuda/runtime/status.h"

namespace caffe2_lite::cuda {

using OwnedCudaStream = Owned<cudaStream_t, cudaStreamDestroy>;
using DnnHandle = Owned<cudnnHandle_t, cudnnDestroy>;

// On the current GPU. The stream does not wait for the default one.
OwnedCudaStream CreateCudaStream();
DnnHandle CreateDnnHandle();

// A CUDA stream, with the library handles, the pinned memory and the graphs that go with it.
struct QueueResources {
  QueueResources();  // On the current GPU.

  OwnedCudaStream stream = CreateCudaStream();
  Staging staging{stream.get()};
  GraphCache graphs{stream.get()};
  Owned<Fault*, cudaFreeHost> fault;
  Fault* fault_on_gpu = nullptr;
  std::shared_ptr<void> blas_workspace;
  Owned<cublasHandle_t, cublasDestroy> blas;
  DnnHandle dnn;
};

// One GPU's resources that no caller has now. They are kept, because destroying a handle synchronises the whole GPU,
// which spoils other threads' captures, and because cuDNN may be gone before a static Predictor is.
struct IdleQueues {
  std::mutex mutex;
  std::vector<std::unique_ptr<QueueResources>> resources;
};

// One caller's queue.
class GpuQueue final : public DeviceQueue {
 public:
  GpuQueue(Device& device, int gpu, IdleQueues& idle);
  ~GpuQueue() override;

  static GpuQueue& Of(const RunContext& run) { return static_cast<GpuQueue&>(*run.queue); }

  void Copy(Direction direction, const void* from, void* to, size_t bytes) override;
  void Enqueue(std::span<const uintptr_t> key, FunctionRef<void()> launch) override;
  void Synchronize() override;
  void Abandon() noexcept override;

  // These four are for kernels, which run within Enqueue. Each call counts as one launch.
  void Launch(const void* entry, const Geometry& geometry, const void* kernel,
              std::initializer_list<const void*> buffers);
  cublasHandle_t Blas();
  cudnnHandle_t Dnn();
  cudaStream_t Raw();

 private:
  Device& device_;
  int gpu_;
  IdleQueues& idle_;
  std::unique_ptr<QueueResources> own_;
  int64_t launches_ = 0;
};

// Queues one of our kernels on the buffers that it expects. Those that are not listed are null.
template <class K>
void Launch(const RunContext& run, const K& kernel, std::initializer_list<const void*> buffers) {
  static_assert(std::is_trivially_copyable_v<K>);
  GpuQueue::Of(run).Launch(EntryOf<K>(), kernel.geometry(), &kernel, buffers);
}

}  // namespace caffe2_lite::cuda
