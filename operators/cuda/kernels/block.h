// How a kernel is written, so that the same code runs on a GPU and, in tests, on the host.
//
// A kernel is a struct of plain numbers with two members:
//
//   Geometry geometry() const;
//   template <class Block> void operator()(Block& block, const Buffers& buffers) const;
//
// The second runs once for each block. Outside the functions that it hands to the Block, all threads do the same and
// write no memory. A Block has these members, and the last two end with a barrier:
//
//   uint32_t index();  int size();  float* shared();
//   void ForEachThread(body);       // Calls body(thread).
//   T Reduce(merge, partial);       // Merges partial(thread) of all threads, in any order, and gives it to all.
#pragma once

#include <cstdint>

#include "caffe2_lite/base/host_device.h"

namespace caffe2_lite::cuda {

constexpr int kWarpSize = 32;
constexpr int kMaxBlockSize = 256;
// With what Reduce needs, this stays within the 48 KB that a launch may have without asking.
constexpr int kMaxSharedFloats = 47 * 256;

struct Geometry {
  uint32_t blocks;
  int threads;  // A multiple of kWarpSize.
  int shared_floats = 0;
};

// Bad data. It is in host memory that the GPU can write, and a kernel goes on safely after reporting it.
struct Fault {
  enum class Kind : uint8_t { kNone, kIndex, kDivision, kSequenceLength, kKeyCount };

  // Threads may race here. Each field is written whole, so it is true of one of them.
  C2L_HOST_DEVICE void Report(Kind what, int64_t found = 0, int64_t bound = 0) {
    value = found;
    limit = bound;
    kind = what;
  }

  int64_t value;
  int64_t limit;
  Kind kind;
};

// The memory of one launch. Each kernel says what it expects where.
struct Buffers {
  static constexpr int kCapacity = 9;

  C2L_HOST_DEVICE void* operator[](int index) const { return at[index]; }

  void* at[kCapacity];
  Fault* fault;
};

// A thread for each element.
inline Geometry ElementGeometry(uint32_t count) { return {(count + kMaxBlockSize - 1) / kMaxBlockSize, kMaxBlockSize}; }

template <class Block, class Body>
C2L_HOST_DEVICE void ForEachElement(Block& block, uint32_t count, const Body& body) {
  block.ForEachThread([&](int thread) {
    const uint32_t element = block.index() * block.size() + thread;
    if (element < count) body(element);
  });
}

// The threads of a block share out the positions [0, count).
template <class Block, class Body>
C2L_HOST_DEVICE void ShareOut(Block& block, uint32_t count, const Body& body) {
  block.ForEachThread([&](int thread) {
    for (uint32_t i = thread; i < count; i += block.size()) body(i);
  });
}

// The same, and they merge `term(position)`. `start` must be neutral.
template <class Block, class T, class Merge, class Term>
C2L_HOST_DEVICE T Fold(Block& block, uint32_t count, T start, const Merge& merge, const Term& term) {
  return block.Reduce(merge, [&](int thread) {
    T total = start;
    for (uint32_t i = thread; i < count; i += block.size()) total = merge(total, term(i));
    return total;
  });
}

}  // namespace caffe2_lite::cuda
