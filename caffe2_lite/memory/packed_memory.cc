#include "caffe2_lite/memory/packed_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// Only address space.
constexpr size_t kRegion = 64 * kHugePage;
// A model of only smaller matrices is not worth a huge page.
constexpr size_t kSmallestBlock = size_t{64} << 10;

size_t RoundUpTo(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Brings memory in, a huge page's worth at a time. As a huge page that takes 0.1 ms, and as small ones 0.8 ms. But if
// the kernel must first compact memory, or get it back from a hypervisor, a huge page takes 4 to 8 ms, which made
// loading ten times slower (scripts/benchmarks/first_answer.py) for inference that is up to 3% faster. So after a slow
// one it takes small pages for a while, and leaves it to the kernel to merge them in the background.
class Pager {
 public:
  void BringIn([[maybe_unused]] std::byte* page) {
#ifdef MADV_POPULATE_WRITE
    const Clock::time_point start = Clock::now();
    if (start < small_pages_until_) {
      for (const int advice : {MADV_NOHUGEPAGE, MADV_POPULATE_WRITE, MADV_HUGEPAGE}) madvise(page, kHugePage, advice);
      return;
    }
    madvise(page, kHugePage, MADV_POPULATE_WRITE);
    if (Clock::now() - start > kSlowFault) small_pages_until_ = start + kPause;
#endif
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds kSlowFault{2};
  static constexpr std::chrono::milliseconds kPause{200};

  Clock::time_point small_pages_until_;
};

// Cuts whole pages off a region of address space. Each block is unmapped on its own, so there is no free list, and a
// block that lives on holds no memory but its own.
class Region {
 public:
  std::byte* Take(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (bytes > left_) Renew(std::max(kRegion, RoundUpTo(bytes, kHugePage)));
    left_ -= bytes;
    next_ += bytes;
    for (; resident_end_ < next_; resident_end_ += kHugePage) pager_.BringIn(resident_end_);
    return next_ - bytes;
  }

 private:
  void Renew(size_t bytes) {
    void* const start = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    C2L_CHECK(start != MAP_FAILED, ErrorCode::kResource, "out of memory while allocating ", bytes, " bytes");
    if (left_ > 0) munmap(next_, left_);
    const auto address = reinterpret_cast<uintptr_t>(start);
    const size_t skipped = RoundUpTo(address, kHugePage) - address;
    if (skipped > 0) munmap(start, skipped);
    next_ = resident_end_ = static_cast<std::byte*>(start) + skipped;
    left_ = bytes;
    munmap(next_ + bytes, kHugePage - skipped);
#ifdef MADV_HUGEPAGE
    madvise(next_, left_, MADV_HUGEPAGE);
#endif
  }

  Mutex mutex_;
  std::byte* next_ = nullptr;
  size_t left_ = 0;
  std::byte* resident_end_ = nullptr;
  Pager pager_;
};

}  // namespace

std::shared_ptr<void> AllocatePacked(size_t bytes) {
  if (bytes < kSmallestBlock) return AllocateHost(bytes);
  const Budget::Charge charge(bytes);
  static Region region;
  const size_t pages = RoundUpTo(bytes, sysconf(_SC_PAGESIZE));
  return {region.Take(pages), [pages, charge](void* block) {
            munmap(block, pages);
            charge.Refund();
          }};
}

}  // namespace caffe2_lite
