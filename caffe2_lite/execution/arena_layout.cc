#include "caffe2_lite/execution/arena_layout.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory_resource>
#include <set>
#include <tuple>
#include <utility>

#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {
namespace {

// A best-fit allocator over an arena that grows at its end.
class Gaps {
 public:
  size_t end() const { return end_; }

  size_t Take(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      Remove(offset);
      if (size > bytes) Add(offset + bytes, size - bytes);
      return offset;
    }
    size_t offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset = by_offset_.rbegin()->first;
      Remove(offset);
    }
    end_ = offset + bytes;
    return offset;
  }

  void Give(size_t offset, size_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += Remove(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += Remove(offset);
      }
    }
    Add(offset, bytes);
  }

 private:
  void Add(size_t offset, size_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  size_t Remove(size_t offset) {
    const size_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::map<size_t, size_t> by_offset_{&memory_};
  std::pmr::set<std::pair<size_t, size_t>> by_size_{&memory_};
  size_t end_ = 0;
};

}  // namespace

ArenaLayout LayOutArena(std::span<const Lifetime> lifetimes) {
  enum Event : uint8_t { kTake, kGive };
  std::vector<std::tuple<int, Event, size_t>> events;
  events.reserve(2 * lifetimes.size());
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    if (lifetimes[i].bytes == 0) continue;
    events.emplace_back(lifetimes[i].first, kTake, i);
    events.emplace_back(lifetimes[i].last, kGive, i);
  }
  std::ranges::sort(events);

  Gaps gaps;
  std::vector<size_t> offsets(lifetimes.size());
  for (const auto& [step, event, i] : events) {
    const size_t bytes = (lifetimes[i].bytes + kAlignment - 1) / kAlignment * kAlignment;
    if (event == kTake) {
      offsets[i] = gaps.Take(bytes);
    } else {
      gaps.Give(offsets[i], bytes);
    }
  }
  return {std::move(offsets), gaps.end()};
}

}  // namespace caffe2_lite
