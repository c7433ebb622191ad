#include "caffe2_lite/execution/caller.h"

#include <algorithm>

#include "caffe2_lite/base/memory.h"

namespace caffe2_lite {

// With room to spare, a sequence that grows on every call does not pay for fresh pages on every call.
void Caller::Grow(size_t bytes) {
  const size_t roomy = std::max(bytes, std::min(arena_bytes_ + arena_bytes_ / 2, MemoryLimit() / 8));
  arena_.reset();
  arena_ = runtime_.device->Allocate(roomy);
  arena_bytes_ = roomy;
}

}  // namespace caffe2_lite
