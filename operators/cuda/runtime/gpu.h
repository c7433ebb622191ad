#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "operators/cuda/runtime/dnn.h"
#include "operators/cuda/runtime/queue.h"

namespace caffe2_lite::cuda {

// What all callers of one GPU share. It is thread-safe, and never destroyed.
class Gpu {
 public:
  // Throws, with the cause, if this machine has no such GPU or we cannot run on it.
  Gpu(Device& device, int number);

  // From a pool that keeps freed memory for the next allocation.
  std::shared_ptr<void> Allocate(size_t bytes);
  void Adopt(const void* data) const;
  void Copy(DeviceQueue::Direction direction, const void* from, void* to, size_t bytes);

  std::unique_ptr<DeviceQueue> CreateQueue() { return std::make_unique<GpuQueue>(device_, number_, idle_queues_); }

  ConvAlgorithms& conv_algorithms() { return conv_algorithms_; }

 private:
  Device& device_;
  int number_;
  cudaMemPool_t pool_ = nullptr;
  OwnedCudaStream allocations_;  // It has no other work.
  IdleQueues idle_queues_;
  std::mutex copying_;
  GpuQueue copies_;
  ConvAlgorithms conv_algorithms_;
};

}  // namespace caffe2_lite::cuda
