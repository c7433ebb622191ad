#include "tests/operators/cuda/simulator/machine.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

namespace caffe2_lite::simulator {
namespace {

struct Allocation {
  size_t bytes;
  int gpu;  // -1 for pinned host memory.
  std::byte* backing;
  std::byte* mapping;
};

// Never destroyed, since the engine may release memory as the process exits.
struct Machine {
  std::recursive_mutex mutex;
  Settings settings;
  Counts counts;
  std::map<uintptr_t, Allocation> allocations;
  size_t allocated = 0;
};

Machine& TheMachine() {
  static Machine& machine = *new Machine;
  return machine;
}

size_t Page() { return sysconf(_SC_PAGESIZE); }
size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
size_t MappedBytes(size_t bytes) { return RoundUp(bytes, Page()) + Page(); }

std::byte* Reserve(size_t bytes) {
  void* const mapping = mmap(nullptr, MappedBytes(bytes), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Demand(mapping != MAP_FAILED, "the host must have address space");
  return static_cast<std::byte*>(mapping);
}

Allocation MakeBacking(int gpu, size_t bytes) {
  constexpr size_t kWidestElement = 16;
  std::byte* const mapping = Reserve(bytes);
  const size_t usable = RoundUp(bytes, Page());
  Demand(mprotect(mapping, usable, PROT_READ | PROT_WRITE) == 0, "the host must have memory");
  if (gpu >= 0) std::memset(mapping, 0xFF, usable);
  return {bytes, gpu, mapping + usable - RoundUp(bytes, kWidestElement), mapping};
}

// The allocation that holds all of the range, and the range's offset in it.
std::pair<const Allocation*, size_t> Find(const void* address, size_t bytes) {
  const auto& allocations = TheMachine().allocations;
  auto found = allocations.upper_bound(reinterpret_cast<uintptr_t>(address));
  if (found-- == allocations.begin()) return {};
  const size_t offset = reinterpret_cast<uintptr_t>(address) - found->first;
  return {offset + bytes <= found->second.bytes ? &found->second : nullptr, offset};
}

Allocation Remove(void* address, bool pinned) {
  const auto entry = TheMachine().allocations.extract(reinterpret_cast<uintptr_t>(address));
  Demand(entry && (entry.mapped().gpu < 0) == pinned, "only an allocation can be freed, and only once");
  munmap(entry.mapped().mapping, MappedBytes(entry.mapped().bytes));
  return entry.mapped();
}

}  // namespace

Settings& TheSettings() { return TheMachine().settings; }
Counts& TheCounts() { return TheMachine().counts; }
size_t AllocatedBytes() { return TheMachine().allocated; }

void Demand(bool condition, std::string_view rule) {
  if (condition) return;
  std::fprintf(stderr, "The simulated GPU was misused: %.*s\n", static_cast<int>(rule.size()), rule.begin());
  std::abort();
}

Call::Call(std::string_view name) : lock_(TheMachine().mutex), fails_(TheSettings().calls_until_failure-- == 0) {
  if (fails_) TheCounts().failed_call = name;
}

int& CurrentGpu() {
  thread_local int gpu = 0;
  return gpu;
}

void* AllocateOnGpu(int gpu, size_t bytes) {
  void* const address = Reserve(bytes);
  TheMachine().allocations[reinterpret_cast<uintptr_t>(address)] = MakeBacking(gpu, bytes);
  TheMachine().allocated += bytes;
  return address;
}

void FreeOnGpu(void* address) {
  const size_t bytes = Remove(address, /*pinned=*/false).bytes;
  munmap(address, MappedBytes(bytes));
  TheMachine().allocated -= bytes;
}

int GpuOf(const void* address) {
  const Allocation* const allocation = Find(address, 0).first;
  return allocation != nullptr ? allocation->gpu : -1;
}

void* Backing(int gpu, const void* address, size_t bytes) {
  const auto [allocation, offset] = Find(address, bytes);
  Demand(allocation != nullptr && allocation->gpu == gpu, "work on a GPU must stay within live memory of that GPU");
  return allocation->backing + offset;
}

void* AllocatePinned(size_t bytes) {
  const Allocation allocation = MakeBacking(-1, bytes);
  TheMachine().allocations[reinterpret_cast<uintptr_t>(allocation.backing)] = allocation;
  return allocation.backing;
}

void FreePinned(void* address) { Remove(address, /*pinned=*/true); }

bool IsPinned(const void* address, size_t bytes) {
  const Allocation* const allocation = Find(address, bytes).first;
  return allocation != nullptr && allocation->gpu < 0;
}

void Enqueue(cudaStream_t stream, std::function<void()> operation) {
  Demand(stream != nullptr && stream != cudaStreamLegacy, "work must not go to the default stream");
  Demand(stream->gpu == CurrentGpu(), "a stream's GPU must be current");
  (stream->captured ? *stream->captured : stream->queued).push_back(std::move(operation));
}

void EnqueueLaunch(cudaStream_t stream, std::function<void()> operation) {
  Enqueue(stream, std::move(operation));
  if (!stream->captured) ++TheCounts().launches;
}

}  // namespace caffe2_lite::simulator
