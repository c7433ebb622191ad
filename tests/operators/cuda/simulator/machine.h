// The state that the simulated libraries share.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "tests/operators/cuda/simulator/simulator.h"

namespace caffe2_lite::simulator {

using Work = std::vector<std::function<void()>>;

// Aborts unless the condition holds.
void Demand(bool condition, std::string_view rule);

// Lives for the length of one call. Calls run one at a time.
class Call {
 public:
  explicit Call(std::string_view name);

  bool fails() const { return fails_; }

 private:
  std::unique_lock<std::recursive_mutex> lock_;
  bool fails_;
};

int& CurrentGpu();

// Device memory. Its addresses cannot be dereferenced.
void* AllocateOnGpu(int gpu, size_t bytes);
void FreeOnGpu(void* address);
// The GPU that has this address, or -1.
int GpuOf(const void* address);
// Where the simulator keeps `bytes` of this GPU's memory.
void* Backing(int gpu, const void* address, size_t bytes = 0);

void* AllocatePinned(size_t bytes);
void FreePinned(void* address);
bool IsPinned(const void* address, size_t bytes);

// Queues or captures one operation. The stream's GPU must be current.
void Enqueue(cudaStream_t stream, std::function<void()> operation);
// The same for a kernel or a library's call, which are counted.
void EnqueueLaunch(cudaStream_t stream, std::function<void()> operation);

}  // namespace caffe2_lite::simulator

struct CUstream_st {
  int gpu;
  caffe2_lite::simulator::Work queued = {};
  std::optional<caffe2_lite::simulator::Work> captured = {};
};

// Begins a simulated call, and returns `failure` if this is the one that is to fail.
#define C2L_SIMULATED(failure)                         \
  const ::caffe2_lite::simulator::Call call(__func__); \
  if (call.fails()) return failure
