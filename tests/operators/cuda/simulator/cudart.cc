// The CUDA runtime's devices, memory, streams and graphs.
#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "tests/operators/cuda/simulator/machine.h"

using caffe2_lite::simulator::AllocatedBytes;
using caffe2_lite::simulator::Backing;
using caffe2_lite::simulator::CurrentGpu;
using caffe2_lite::simulator::Demand;
using caffe2_lite::simulator::TheCounts;
using caffe2_lite::simulator::TheSettings;
namespace simulator = caffe2_lite::simulator;

struct CUmemPoolHandle_st {
  int gpu;
};
struct CUgraph_st {
  std::shared_ptr<const simulator::Work> work;
};
struct CUgraphExec_st {
  std::shared_ptr<const simulator::Work> work;
};

namespace {

constexpr cudaError_t kFailure = cudaErrorUnknown;

thread_local bool is_capturing = false;

std::atomic<uint32_t> gpus_with_contexts = 0;

CUresult GetContextState(CUdevice gpu, unsigned* /*flags*/, int* is_active) {
  *is_active = simulator::HasContext(gpu) ? 1 : 0;
  return CUDA_SUCCESS;
}

void DemandNoCapture() { Demand(!is_capturing, "a capturing thread must not allocate, free or wait"); }

}  // namespace

bool simulator::HasContext(int gpu) { return (gpus_with_contexts >> gpu & 1) != 0; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the vendor's names are in another style.

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  C2L_SIMULATED(kFailure);
  *version = TheSettings().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  C2L_SIMULATED(kFailure);
  if (TheSettings().driver_version / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  *count = TheSettings().gpus;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*gpu*/) {
  C2L_SIMULATED(kFailure);
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? TheSettings().compute_capability
                                                          : int{attribute == cudaDevAttrMemoryPoolsSupported};
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = CurrentGpu();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  C2L_SIMULATED(kFailure);
  CurrentGpu() = gpu;
  gpus_with_contexts |= 1U << gpu;
  return cudaSuccess;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/, cudaDriverEntryPointQueryResult* /*found*/) {
  Demand(std::strcmp(name, "cuDevicePrimaryCtxGetState") == 0, "the engine needs one function of the driver");
  *function = reinterpret_cast<void*>(&GetContextState);
  return cudaSuccess;
}
#endif

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  C2L_SIMULATED(kFailure);
  *pool = new CUmemPoolHandle_st{properties->location.id};
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/, void* /*value*/) {
  C2L_SIMULATED(kFailure);
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t pool, cudaStream_t /*stream*/) {
  C2L_SIMULATED(kFailure);
  DemandNoCapture();
  if (AllocatedBytes() + bytes > TheSettings().memory_bytes) return cudaErrorMemoryAllocation;
  *address = simulator::AllocateOnGpu(pool->gpu, bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t /*stream*/) {
  C2L_SIMULATED(kFailure);
  DemandNoCapture();
  Demand(simulator::GpuOf(address) == CurrentGpu(), "memory must be freed on its own GPU's stream");
  simulator::FreeOnGpu(address);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  C2L_SIMULATED(kFailure);
  *total = TheSettings().memory_bytes;
  *free = *total - AllocatedBytes();
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  C2L_SIMULATED(kFailure);
  DemandNoCapture();
  *address = simulator::AllocatePinned(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) {
  C2L_SIMULATED(kFailure);
  simulator::FreePinned(address);
  return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void** mapped, void* address, unsigned /*flags*/) {
  C2L_SIMULATED(kFailure);
  *mapped = address;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  C2L_SIMULATED(kFailure);
  attributes->device = simulator::GpuOf(address);
  attributes->type = attributes->device >= 0 ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  C2L_SIMULATED(kFailure);
  Demand(!stream->captured || kind == cudaMemcpyDeviceToDevice, "the engine keeps transfers out of its graphs");
  const auto locate = [=](const void* address, bool on_host) {
    Demand(!on_host || simulator::IsPinned(address, bytes), "a copy must use pinned memory");
    return on_host ? const_cast<void*>(address) : Backing(stream->gpu, address, bytes);
  };
  simulator::Enqueue(stream, [=] {
    std::memcpy(locate(to, kind == cudaMemcpyDeviceToHost), locate(from, kind == cudaMemcpyHostToDevice), bytes);
  });
  if (kind == cudaMemcpyHostToDevice) TheCounts().bytes_to_device += bytes;
  if (kind == cudaMemcpyDeviceToHost) TheCounts().bytes_to_host += bytes;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  C2L_SIMULATED(kFailure);
  Demand(flags == cudaStreamNonBlocking, "a stream that is captured must not be tied to the default one");
  *stream = new CUstream_st{CurrentGpu()};
  ++TheCounts().streams;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  C2L_SIMULATED(kFailure);
  Demand(stream->queued.empty() && !stream->captured, "a stream must be idle when it is destroyed");
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  C2L_SIMULATED(kFailure);
  DemandNoCapture();
  if (stream == cudaStreamLegacy || stream->queued.empty()) return cudaSuccess;
  ++TheCounts().waits;
  for (const auto& operation : std::exchange(stream->queued, {})) operation();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  C2L_SIMULATED(kFailure);
  Demand(mode != cudaStreamCaptureModeGlobal, "a capture must leave other threads free");
  Demand(!std::exchange(is_capturing, true), "captures must not nest");
  stream->captured.emplace();
  return cudaSuccess;
}

// It ends the capture even when it fails.
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const simulator::Call call(__func__);
  Demand(std::exchange(is_capturing, false), "a capture must end on the thread that began it");
  auto work = std::make_shared<const simulator::Work>(*std::exchange(stream->captured, std::nullopt));
  *graph = call.fails() ? nullptr : new CUgraph_st{std::move(work)};
  ++TheCounts().captures;
  return call.fails() ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  C2L_SIMULATED(kFailure);
  *executable = new CUgraphExec_st{graph->work};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  C2L_SIMULATED(kFailure);
  ++TheCounts().graph_launches;
  simulator::Enqueue(stream, [work = executable->work] {
    for (const auto& operation : *work) operation();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  C2L_SIMULATED(kFailure);
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  C2L_SIMULATED(kFailure);
  delete executable;
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
