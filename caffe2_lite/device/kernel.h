#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace caffe2_lite {

class DeviceQueue;

// What a kernel runs on. An input or output that was left out is null.
struct RunContext {
  const void* const* inputs;
  void* const* outputs;
  std::byte* scratch;
  int threads;
  DeviceQueue* queue;  // For a device's kernel, whose operands and scratch memory are all on that device.
  // The step of the loop that the kernel runs in. It may order its work by this, so that it begins with what the last
  // step left in the cache, but its result must not depend on it.
  int64_t iteration = 0;

  template <class T = void>
  const T* In(int index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T = void>
  T* Out(int index) const {
    return static_cast<T*>(outputs[index]);
  }
  // `offset` comes from PrepareContext::ReserveScratch.
  template <class T>
  T* Scratch(size_t offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }
};

// An operator prepared for one set of shapes. Many threads may run it at once, so it keeps no state between runs. It
// may throw Error for bad data, and it is not run at all when every output is empty.
using Kernel = std::function<void(const RunContext&)>;

}  // namespace caffe2_lite
