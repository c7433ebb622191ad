#include "caffe2_lite/memory/memory.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// Even an empty tensor takes about this much, with its shape, its owner and its place in a sequence.
constexpr size_t kSmallestCharge = 512;

std::shared_ptr<void> Allocate(size_t bytes, const Budget::Charge& charge) {
  // Aligning by hand keeps small blocks on malloc's fast path, which aligned_alloc does not take.
  const size_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
  size_t space = bytes + alignment;
  void* const block = std::malloc(space);
  if (block == nullptr) charge.Refund();
  C2L_CHECK(block != nullptr, ErrorCode::kResource, "out of memory while allocating ", bytes, " bytes");
  void* data = block;
  std::align(alignment, bytes, data, space);
#ifdef ASAN_POISON_MEMORY_REGION
  // The slack would hide a short overrun from AddressSanitizer. Without that, these do nothing.
  ASAN_POISON_MEMORY_REGION(block, bytes + alignment - space);
  ASAN_POISON_MEMORY_REGION(static_cast<std::byte*>(data) + bytes, space - bytes);
#endif
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {data, [block, charge](void*) {
            std::free(block);
            charge.Refund();
          }};
}

}  // namespace

std::shared_ptr<void> AllocateHost(size_t bytes) {
  return Allocate(bytes, Budget::Charge(std::max(bytes, kSmallestCharge)));
}

std::shared_ptr<void> AllocateUncounted(size_t bytes) { return Allocate(bytes, {}); }

void ReturnFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

SharedBytes SharedBytes::Slice(size_t offset, size_t count) const {
  C2L_CHECK(offset <= size && count <= size - offset, count, " bytes at offset ", offset, " lie outside the ", size,
            " that are there");
  return {{data, data.get() + offset}, count};
}

}  // namespace caffe2_lite
