// Host memory.
#pragma once

#include <cstddef>
#include <memory>

namespace caffe2_lite {

// A cache line, and the widest vector.
constexpr size_t kAlignment = 64;

// The largest allocation that is attempted: the machine's physical memory.
size_t MemoryLimit();

// Uninitialised memory aligned to kAlignment, in huge pages when it is large. Throws Error if it cannot be had.
std::shared_ptr<void> AllocateHost(size_t bytes);

// Bytes that keep their owner alive: part of a mapped file, an inflated archive entry or a buffer.
struct SharedBytes {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  // Throws if the range is not inside.
  SharedBytes Slice(size_t offset, size_t count) const;
};

}  // namespace caffe2_lite
