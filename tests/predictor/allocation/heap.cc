#include "tests/predictor/allocation/heap.h"

#include <cerrno>
#include <cstddef>

namespace caffe2_lite {

Heap& Heap::OfThisThread() {
  constinit thread_local Heap heap;
  return heap;
}

namespace {

template <class Allocate>
void* Counted(int new_blocks, size_t bytes, const Allocate& allocate) {
  Heap& heap = Heap::OfThisThread();
  if (heap.requests++ == heap.failing_request) {
    errno = ENOMEM;
    return nullptr;
  }
  heap.largest_block = bytes < heap.largest_block ? heap.largest_block : bytes;  // <algorithm> would declare malloc.
  void* const block = allocate();
  heap.live_blocks += block != nullptr ? new_blocks : 0;
  return block;
}

}  // namespace
}  // namespace caffe2_lite

using caffe2_lite::Counted;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are glibc's names.
extern "C" {

void* __libc_calloc(size_t count, size_t size);
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void* __libc_realloc(void* block, size_t size);
void __libc_free(void* block);

void* malloc(size_t size) {
  return Counted(1, size, [&] { return __libc_malloc(size); });
}

void* calloc(size_t count, size_t size) {
  return Counted(1, count * size, [&] { return __libc_calloc(count, size); });
}

void* realloc(void* block, size_t size) {
  return Counted(block == nullptr ? 1 : 0, size, [&] { return __libc_realloc(block, size); });
}

void* aligned_alloc(size_t alignment, size_t size) {
  return Counted(1, size, [&] { return __libc_memalign(alignment, size); });
}

int posix_memalign(void** block, size_t alignment, size_t size) {
  *block = aligned_alloc(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}

void free(void* block) {
  caffe2_lite::Heap::OfThisThread().live_blocks -= block != nullptr ? 1 : 0;
  __libc_free(block);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
