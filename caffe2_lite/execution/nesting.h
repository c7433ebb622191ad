// Putting one tensor inside another, so that a copy between them need not be made. The inputs of a Concat are then
// computed straight into its result, and the results of a Split are parts of its input.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "caffe2_lite/execution/arena_layout.h"

namespace caffe2_lite {

class Nesting {
 public:
  struct Memory {
    Lifetime lifetime;
    int last_write;  // After the first step, if kernels work on it in place.
    bool is_pinned;  // It must be an allocation of its own, as an input or an output of the Plan is.
  };

  // An offset into the memory that has this index.
  struct Place {
    int memory;
    size_t offset;
  };

  struct Copy {
    Place from;
    Place to;
    size_t bytes;
  };

  explicit Nesting(std::vector<Memory> memories);

  // Takes the copies of one step, which do not overlap each other, and returns how many are no longer needed. The steps
  // must come in order.
  size_t Elide(int step, std::span<const Copy> copies);

  // Where a memory lies in the outermost one around it, which may be itself.
  Place PlaceOf(int memory);
  // That of an outermost memory covers all that lie in it.
  const Lifetime& LifetimeOf(int memory) const { return memories_[memory].lifetime; }

 private:
  // Whether `part` may lie at `place` before and after a step that would have copied between the two.
  bool MayNest(int step, Place part, size_t bytes, Place place);

  std::vector<Memory> memories_;
  std::vector<Place> places_;  // Each in the memory next around it, or in itself.
};

}  // namespace caffe2_lite
