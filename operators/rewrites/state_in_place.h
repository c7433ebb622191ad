// Makes a Graph update its state where it lies, for a StatefulProgram. There are three patterns:
//
// - The result is the feed with positions appended, by Concat or by Attention's past_key and past_value. The feed may
//   hold many caches, which any views take apart and which Concat stacks again. Each gets its new positions in the
//   buffer of a growing tensor, and attention reads them there.
// - The results are the two presents of a GroupQueryAttention, and the feeds are its past.
// - The result is a TensorScatter into the feed, whose elements nothing else reads.
//
// Whether a stack puts each cache back where it came from depends on shapes, so that is checked while preparing.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "caffe2_lite/graph/state.h"

namespace caffe2_lite {

// Indices among a Graph's feeds and its fetches.
struct Carry {
  size_t feed;
  size_t fetch;
};

// Both take an optimised Graph. The first gives the carries that have one of the patterns.
std::vector<Carry> CarriesToKeepInPlace(const Graph& graph, std::vector<Carry> carries);
std::vector<State> KeepStateInPlace(Graph& graph, std::span<const Carry> carries);

}  // namespace caffe2_lite
