#include "operators/cuda/runtime/queue.h"

#include <algorithm>
#include <array>
#include <utility>

namespace caffe2_lite::cuda {
namespace {

// What NVIDIA recommends for Hopper, and more than it does for the others.
constexpr size_t kBlasWorkspaceBytes = size_t{32} << 20;

std::string Describe(const Fault& fault) {
  switch (fault.kind) {
    case Fault::Kind::kIndex:
      return StrCat("index ", fault.value, " is out of range for an axis of size ", fault.limit);
    case Fault::Kind::kSequenceLength:
      return StrCat("a sequence length is ", fault.value, " but X has ", fault.limit, " steps");
    case Fault::Kind::kKeyCount:
      return StrCat("nonpad_kv_seqlen holds ", fault.value, " but there are ", fault.limit, " keys");
    default: return "integer division by zero";
  }
}

}  // namespace

OwnedCudaStream CreateCudaStream() {
  cudaStream_t stream = nullptr;
  C2L_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return OwnedCudaStream(stream);
}

DnnHandle CreateDnnHandle() {
  cudnnHandle_t handle = nullptr;
  C2L_CUDA(cudnnCreate(&handle));
  return DnnHandle(handle);
}

QueueResources::QueueResources() {
  void* memory = nullptr;
  C2L_CUDA(cudaHostAlloc(&memory, sizeof(Fault), cudaHostAllocMapped));
  fault.reset(std::construct_at(static_cast<Fault*>(memory)));
  C2L_CUDA(cudaHostGetDevicePointer(&memory, fault.get(), 0));
  fault_on_gpu = static_cast<Fault*>(memory);
}

GpuQueue::GpuQueue(Device& device, int gpu, IdleQueues& idle) : device_(device), gpu_(gpu), idle_(idle) {
  if (const std::scoped_lock lock(idle_.mutex); !idle_.resources.empty()) {
    own_ = std::move(idle_.resources.back());
    idle_.resources.pop_back();
    return;
  }
  const CurrentGpu current(gpu_);
  own_ = std::make_unique<QueueResources>();
}

GpuQueue::~GpuQueue() {
  ReleaseOn(gpu_, [&] { own_->graphs.Clear(); });
  const std::scoped_lock lock(idle_.mutex);
  idle_.resources.push_back(std::move(own_));
}

void GpuQueue::Copy(Direction direction, const void* from, void* to, size_t bytes) {
  if (bytes == 0) return;
  const CurrentGpu current(gpu_);
  switch (direction) {
    case Direction::kToDevice: return own_->staging.Upload(from, to, bytes);
    case Direction::kToHost: return own_->staging.Download(from, to, bytes);
    case Direction::kWithinDevice:
      C2L_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, own_->stream.get()));
  }
}

void GpuQueue::Enqueue(std::span<const uintptr_t> key, FunctionRef<void()> launch) {
  const CurrentGpu current(gpu_);
  if (key.empty()) return launch();
  own_->graphs.Run(key, [&] {
    launches_ = 0;
    launch();
    return launches_;
  });
}

void GpuQueue::Synchronize() {
  const CurrentGpu current(gpu_);
  own_->staging.Finish();
  const Fault fault = std::exchange(*own_->fault, {});
  if (fault.kind != Fault::Kind::kNone) throw DataFault(Describe(fault));
}

void GpuQueue::Abandon() noexcept {
  own_->staging.Forget();
  ReleaseOn(gpu_, [&] { own_->staging.Finish(); });
  *own_->fault = {};
}

void GpuQueue::Launch(const void* entry, const Geometry& geometry, const void* kernel,
                      std::initializer_list<const void*> buffers) {
  if (geometry.blocks == 0) return;
  Buffers all = {.at = {}, .fault = own_->fault_on_gpu};
  C2L_CHECK(buffers.size() <= Buffers::kCapacity, "a kernel cannot have ", buffers.size(), " buffers");
  std::ranges::transform(buffers, all.at, [](const void* buffer) { return const_cast<void*>(buffer); });
  std::array<void*, 2> parameters = {const_cast<void*>(kernel), &all};
  C2L_CUDA(cudaLaunchKernel(entry, dim3(geometry.blocks), dim3(geometry.threads), parameters.data(),
                            geometry.shared_floats * sizeof(float), own_->stream.get()));
  ++launches_;
}

// With a workspace of its own cuBLAS allocates nothing in a graph. Setting the stream resets the workspace, so that
// comes first.
cudaStream_t GpuQueue::Raw() {
  ++launches_;
  return own_->stream.get();
}

cublasHandle_t GpuQueue::Blas() {
  if (own_->blas == nullptr) {
    own_->blas_workspace = device_.Allocate(kBlasWorkspaceBytes);
    cublasHandle_t handle = nullptr;
    C2L_CUDA(cublasCreate(&handle));
    Owned<cublasHandle_t, cublasDestroy> blas(handle);
    C2L_CUDA(cublasSetStream(handle, own_->stream.get()));
    C2L_CUDA(cublasSetWorkspace(handle, own_->blas_workspace.get(), kBlasWorkspaceBytes));
    C2L_CUDA(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
    own_->blas = std::move(blas);
  }
  ++launches_;
  return own_->blas.get();
}

cudnnHandle_t GpuQueue::Dnn() {
  if (own_->dnn == nullptr) {
    DnnHandle dnn = CreateDnnHandle();
    C2L_CUDA(cudnnSetStream(dnn.get(), own_->stream.get()));
    own_->dnn = std::move(dnn);
  }
  ++launches_;
  return own_->dnn.get();
}

}  // namespace caffe2_lite::cuda
