// Host memory.
#pragma once

#include <cstddef>
#include <memory>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/machine.h"

namespace caffe2_lite {

// Uninitialised memory aligned to kAlignment, in huge pages when it is large. It counts against the current Budget.
// Throws Error if it cannot be had.
std::shared_ptr<void> AllocateHost(size_t bytes);

// The same for one who does the counting.
std::shared_ptr<void> AllocateUncounted(size_t bytes);

// Makes the C library give the system the pages that it holds for later.
void ReturnFreeMemory();

// Bytes that keep their owner alive: part of a mapped file, an inflated archive entry or a buffer.
struct SharedBytes {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  // Throws if the range is not inside.
  SharedBytes Slice(size_t offset, size_t count) const;
};

}  // namespace caffe2_lite
