// The seam between the engine and a processor: memory, copies, ordering and the choice of kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "caffe2_lite/operator/kernel.h"

namespace caffe2_lite {

class Args;
class PrepareContext;

// A queue of work on a device. Each caller has its own.
class Stream {
 public:
  enum class Direction : uint8_t { kToDevice, kToHost, kWithinDevice };

  virtual ~Stream() = default;

  // Queues a copy behind the work already queued.
  virtual void Copy(Direction direction, const void* from, void* to, size_t bytes) = 0;

  // Returns when all queued work is done.
  virtual void Synchronize() = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;

  // Uninitialised device memory, aligned to kAlignment.
  virtual std::shared_ptr<void> Allocate(size_t bytes) = 0;

  virtual std::unique_ptr<Stream> CreateStream() = 0;

  // The kernel that runs an operator here. The operator's shape rule, which all devices share, has already filled
  // `ctx` and has returned `host_kernel`.
  virtual Kernel FindKernel(std::string_view type, const Args& args, PrepareContext& ctx, Kernel host_kernel) = 0;
};

// Opens "cpu", "cuda" or "cuda:N". Throws if the name is none of these or the device is not available.
std::shared_ptr<Device> OpenDevice(std::string_view name);

}  // namespace caffe2_lite
