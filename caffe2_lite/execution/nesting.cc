#include "caffe2_lite/execution/nesting.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/machine.h"

namespace caffe2_lite {
namespace {

// A part may keep alive a memory of up to this many times its size. So the one token that is cut from each layer's
// result is copied, and does not hold on to all the others.
constexpr size_t kMostHeld = 8;

}  // namespace

Nesting::Nesting(std::vector<Memory> memories) : memories_(std::move(memories)) {
  places_.reserve(memories_.size());
  for (int i = 0; i < std::ssize(memories_); ++i) places_.push_back({i, 0});
}

size_t Nesting::Elide(int step, std::span<const Copy> copies) {
  // The parts of one step cannot disturb each other, so all are judged before any of them counts.
  std::vector<int> nested;
  for (const auto& [from, to, bytes] : copies) {
    for (const auto& [part, place] : {std::pair(from, to), std::pair(to, from)}) {
      if (!MayNest(step, part, bytes, place)) continue;
      places_[part.memory] = place;
      nested.push_back(part.memory);
      break;
    }
  }
  for (const int index : nested) {
    const Memory& part = memories_[index];
    Memory& whole = memories_[PlaceOf(index).memory];
    whole.lifetime.first = std::min(whole.lifetime.first, part.lifetime.first);
    whole.lifetime.last = std::max(whole.lifetime.last, part.lifetime.last);
    whole.last_write = std::max(whole.last_write, part.last_write);
  }
  return nested.size();
}

bool Nesting::MayNest(int step, Place part, size_t bytes, Place place) {
  const Memory& inner = memories_[part.memory];
  if (inner.is_pinned || inner.lifetime.bytes != bytes || places_[part.memory].memory != part.memory) return false;
  if (place.offset % kAlignment != 0) return false;
  const Memory& outer = memories_[PlaceOf(place.memory).memory];
  const auto disturbs = [&](const Memory& a, const Memory& b) { return a.last_write > step && b.lifetime.last > step; };
  const bool prolongs = inner.lifetime.first < outer.lifetime.first || inner.lifetime.last > outer.lifetime.last;
  return !disturbs(inner, outer) && !disturbs(outer, inner) &&
         (!prolongs || outer.is_pinned || bytes * kMostHeld >= outer.lifetime.bytes);
}

Nesting::Place Nesting::PlaceOf(int memory) {
  Place outermost = {memory, 0};
  while (places_[outermost.memory].memory != outermost.memory) {
    const Place next = places_[outermost.memory];
    outermost = {next.memory, outermost.offset + next.offset};
  }
  // Shortens the path, which in a DenseNet is as long as the net.
  for (size_t offset = outermost.offset; memory != outermost.memory;) {
    const Place next = std::exchange(places_[memory], {outermost.memory, offset});
    memory = next.memory;
    offset -= next.offset;
  }
  return outermost;
}

}  // namespace caffe2_lite
