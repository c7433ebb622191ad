// The seam between the engine and an accelerator: memory, copies, ordering and the choice of kernel. The host is no
// Device: wherever there is a Device pointer, null stands for the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "caffe2_lite/base/device_name.h"
#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/device/kernel.h"
#include "caffe2_lite/error.h"

namespace caffe2_lite {

class PrepareContext;
struct Node;

// Says why a device cannot run an operator on these operands. The operator then runs on the host.
class NoKernel : public Error {
 public:
  using Error::Error;
};

// Bad data that some kernel met since its queue was last synchronised, such as an index out of range.
class DataFault : public Error {
 public:
  using Error::Error;
};

// A queue of work on a device, for one thread at a time.
class DeviceQueue {
 public:
  enum class Direction : uint8_t { kToDevice, kToHost, kWithinDevice };

  virtual ~DeviceQueue() = default;

  // Queues a copy. Host memory is read before this returns, but is written as late as the next Synchronize.
  virtual void Copy(Direction direction, const void* from, void* to, size_t bytes) = 0;

  // Calls `launch`, which runs kernels of this device and does nothing else. Equal keys promise equal work on equal
  // addresses, so the queue may instead replay what it has recorded. An empty key promises nothing.
  virtual void Enqueue(std::span<const uintptr_t> key, FunctionRef<void()> launch) = 0;

  // Returns when all queued work is done. May throw DataFault.
  virtual void Synchronize() = 0;

  // After an error: waits until no queued work can touch memory, and forgets the copies to the host.
  virtual void Abandon() noexcept = 0;
};

// Thread-safe, and never destroyed.
class Device {
 public:
  // A device that is opened for planning can say which kernels it has, even without the hardware, but runs nothing.
  enum class Use : uint8_t { kRunning, kPlanning };

  virtual ~Device() = default;

  virtual std::string name() const = 0;

  // Uninitialised device memory, aligned to kAlignment. No queued work may be using it when it is released.
  virtual std::shared_ptr<void> Allocate(size_t bytes) = 0;

  // Throws unless `data` is in this device's memory. Waits for what others may have queued to write it.
  virtual void Adopt(const void* data) = 0;

  // Copies at once, outside any caller's queue.
  virtual void Copy(DeviceQueue::Direction direction, const void* from, void* to, size_t bytes) = 0;

  virtual std::unique_ptr<DeviceQueue> CreateQueue() = 0;

  // Whether there is a kernel for some operands of this operator type.
  virtual bool HasKernels(std::string_view type) const = 0;

  // The operator's own shape rule has checked the inputs and set the outputs in `ctx`. Throws NoKernel to decline.
  virtual Kernel PrepareKernel(const Node& node, PrepareContext& ctx) = 0;
};

// Null for "cpu". Throws if the device is not available.
Device* OpenDevice(std::string_view name, Device::Use use = Device::Use::kRunning);

// What the CUDA library exports. It throws Error.
extern "C" Device* C2lCreateCudaDevice(int number, Device::Use use);

}  // namespace caffe2_lite
