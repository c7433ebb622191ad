// Softmax(scale * Q * transpose(K) + mask) * V for some queries of one head. K and V are read where they lie.
#pragma once

#include <cstdint>
#include <limits>

#include "operators/cpu/simd/gemm.h"
#include "operators/cpu/simd/key_window.h"

namespace caffe2_lite::simd {

// A mask this low absorbs any reasonable score that is added to it.
constexpr float kHidingMask = -1e30F;
// Keys with a mask this low are skipped: only a score near overflow could lift one to the others.
constexpr float kSkippingMask = -1e38F;
// Unless a query has a score above this, its skipped keys may have weight.
constexpr float kLowScore = kSkippingMask / 16;

// A query may see the keys that are `allowed`. Its mask is zero in [begin, unmasked_end), and skips those outside
// [begin, end). They count after all if the scores of the others turn out as low.
struct VisibleKeys {
  bool skips() const { return end - begin < allowed.size(); }

  int64_t begin;
  int64_t unmasked_end;
  int64_t end;
  KeyRange allowed;
};

// Reads one row of a mask. If that hides every key then none is skipped, since they share the weight.
VisibleKeys FindVisibleKeys(const float* mask, KeyRange allowed);

// How products become weights.
struct Weighting {
  // The queries that give zeros where the softmax would give NaN.
  enum class Zeros : uint8_t { kNever, kIfAllHidden, kAlways };

  float scale = 1;
  float softcap = 0;  // If positive, a scaled product x becomes softcap * tanh(x / softcap).
  // A mask at or below this replaces the score. Any other is added to it.
  float fill = -std::numeric_limits<float>::infinity();
  Zeros zeros = Zeros::kNever;
  // One more score, which takes its share of the weight but has no value.
  float sink = -std::numeric_limits<float>::infinity();
};

// The most queries in a block. They are best a multiple of kQueryGranule.
constexpr int64_t kQueryGranule = 16;
constexpr int64_t kMaxBlockQueries = 3 * kQueryGranule;
// The keys whose scores exist at one time: 24 KB of them. With 64 or 256, `c2l bench` shows the same time to within its
// noise on 197, 512 and 2,048 tokens.
constexpr int64_t kStretchKeys = 128;

struct QueryBlock {
  QueryBlock Queries(int64_t first, int64_t count) const {
    QueryBlock part = *this;
    part.q.data += first * q.row_stride;
    if (mask.data != nullptr) part.mask.data += first * mask.row_stride;
    part.q.rows = part.mask.rows = count;
    part.visible += first * visible_stride;
    part.y += first * y_stride;
    return part;
  }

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
