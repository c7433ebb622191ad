#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace caffe2_lite {

// Memory that is needed from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes;
  int first;
  int last;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  // One for each lifetime, aligned to kAlignment.
  size_t bytes = 0;
};

// Places blocks so that two overlap in memory only if they do not overlap in time. Takes O(n log n).
ArenaLayout LayOutArena(std::span<const Lifetime> lifetimes);

}  // namespace caffe2_lite
