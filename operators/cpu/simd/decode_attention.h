// Attention for a decoder's one new token. The heads that share keys and values read them from memory once, a part at a
// time. Threads take parts, and their partial results are merged afterwards.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/attention.h"

namespace caffe2_lite::simd {

constexpr int64_t kPartKeys = 128;

struct DecodePart {
  MatrixView q;       // [heads, size]. Its rows, as those of the next two, are contiguous.
  MatrixView k;       // [keys, size], with from 1 to kPartKeys keys.
  MatrixView v;       // [keys, value size]
  const float* mask;  // One for each key, or null.
  MatrixView next_k;  // The keys to prefetch, of which there may be none.
};

// One head's result for one part is the weighted sum of the values, then the largest score, then the sum of the
// weights.
constexpr int64_t PartialFloats(int64_t value_size) { return value_size + 2; }

// `scores` has room for kPartKeys for each head. `partials` gets one for each head.
void AttendPart(const DecodePart& part, const Weighting& weighting, float* scores, float* partials);

// Merges one head's partials, which are `stride` apart. Returns false if the result is not finite, or if every score is
// so low that skipped keys may count: those are cases for Attend.
bool MergeParts(const float* partials, int64_t parts, int64_t stride, int64_t value_size, float sink, float* y);

}  // namespace caffe2_lite::simd
