// Softmax(scale * Q * transpose(K) + mask) * V for some queries of one head. K and V are read where they lie.
#pragma once

#include <cstdint>
#include <limits>

#include "operators/simd/gemm.h"

namespace caffe2_lite::simd {

// A mask this low hides its key: beside a key that is not hidden, no reasonable score could give it any weight.
constexpr float kHidingMask = -1e30F;

// Only the keys in [begin, end) count for a query, and its mask is zero in [begin, unmasked_end).
struct VisibleKeys {
  int64_t begin;
  int64_t unmasked_end;
  int64_t end;
};

// Reads one row of a mask. If that hides every key then they all count, since they share the weight.
VisibleKeys FindVisibleKeys(const float* mask, int64_t keys);

// How products become weights.
struct Weighting {
  // The queries that give zeros where the softmax would give NaN.
  enum class Zeros : uint8_t { kNever, kIfAllHidden, kAlways };

  float scale = 1;
  float softcap = 0;  // If positive, a scaled product x becomes softcap * tanh(x / softcap).
  // A mask at or below this replaces the score. Any other is added to it.
  float fill = -std::numeric_limits<float>::infinity();
  Zeros zeros = Zeros::kNever;
};

// The most queries in a block. They are best a multiple of kQueryGranule.
constexpr int64_t kQueryGranule = 16;
constexpr int64_t kMaxBlockQueries = 3 * kQueryGranule;
// The keys whose scores exist at one time: 24 KB of them. With 64 or 256, `c2l bench` shows the same time to within its
// noise on 197, 512 and 2,048 tokens.
constexpr int64_t kStretchKeys = 128;

struct QueryBlock {
  MatrixView q;     // [queries, size]
  MatrixView k;     // [keys, size]
  MatrixView v;     // [keys, value size]
  MatrixView mask;  // [queries, keys]. Its data may be null.
  const VisibleKeys* visible;
  int64_t visible_stride;  // From one query's to the next.
  float* y;
  int64_t y_stride;
};

// The floats of aligned scratch memory that Attend needs. It is a multiple of a cache line.
int64_t AttentionScratch(int64_t keys, int64_t size, int64_t value_size);

void Attend(const QueryBlock& block, const Weighting& weighting, float* scratch);

}  // namespace caffe2_lite::simd
