// The tuned attention over a batch of heads, which the Attention operator and the fused one share.
#pragma once

#include <cstdint>
#include <optional>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/strided_layout.h"
#include "operators/cpu/simd/attention.h"
#include "operators/cpu/simd/int16_attention.h"

namespace caffe2_lite {

// A matrix for each head.
class HeadMatrices {
 public:
  explicit HeadMatrices(const StridedLayout& layout);

  const simd::MatrixView& form() const { return form_; }
  int64_t Offset(int64_t head, int64_t row = 0) const;
  // Null data gives a view without any.
  simd::MatrixView Of(const float* data, int64_t head) const { return Rows(data, head, 0, form_.rows); }
  simd::MatrixView Rows(const float* data, int64_t head, int64_t first, int64_t count) const;

 private:
  StridedLayout layout_;
  simd::MatrixView form_;
};

class TiledAttention {
 public:
  // The four layouts have the same axes before their last two, and those two must each have a stride.
  struct Layouts {
    StridedLayout q;  // [..., queries, size]
    StridedLayout k;  // [..., keys, size]
    StridedLayout v;  // [..., keys, value size]
    StridedLayout y;  // [..., queries, value size], not empty, with contiguous rows.
    Shape mask;       // Dense. It broadcasts to [..., queries, keys].
    Shape limits;     // Dense. It broadcasts to [..., queries, 1].
  };

  // The only queries that a head computes, and the only keys that it reads.
  struct Hulls {
    KeyRange queries;
    KeyRange keys;
  };

  struct Operands {
    const float* q;
    const float* k;
    const float* v;
    float* y;
    const float* mask;                 // May be null.
    const KeyRange* limits = nullptr;  // The keys that a query may see. May be null.
    const float* sinks = nullptr;      // For each head along the axis before the queries. May be null.
    const Hulls* hulls = nullptr;      // For each head, if it has several queries. May be null.
  };

  TiledAttention(PrepareContext& ctx, const Layouts& layouts, const simd::Weighting& weighting);

  void operator()(const RunContext& run, const Operands& operands) const;

  int64_t heads() const { return heads_; }
  int workers() const { return workers_; }
  const HeadMatrices& q() const { return q_; }
  const HeadMatrices& k() const { return k_; }
  const HeadMatrices& v() const { return v_; }
  const HeadMatrices& y() const { return y_; }
  const HeadMatrices& mask() const { return mask_; }
  // Numbers the queries so that those with the same number, or entry, have the same mask and limits.
  const HeadMatrices& table() const { return table_; }
  KeyRange AllowedKeys(const Operands& in, int64_t entry) const;

 private:
  // The memory of one thread.
  struct Worker {
    float* scratch;
    int64_t copied_head;  // Whose keys and values it holds, copied or rounded, or -1.
    simd::RoundedKeys rounded = {};
  };

  void FindVisibleKeys(const Operands& in, simd::VisibleKeys* visible, int threads) const;
  // Takes `count` of the head's blocks of queries.
  void Attend(const Operands& in, const simd::VisibleKeys* visible, int64_t head, int64_t block, int64_t count,
              Worker& worker) const;
  void ReadFromCopy(simd::QueryBlock& head, int64_t index, KeyRange keys, Worker& worker) const;
  simd::Weighting WeightingOf(const Operands& in, int64_t head) const;

  int64_t CountHeadsThatShareKeys() const;
  void Decode(const RunContext& run, const Operands& in, const simd::VisibleKeys* visible) const;

  simd::Weighting weighting_;
  HeadMatrices q_, k_, v_, y_, mask_;
  // The visible keys are found once for all the heads and queries that share them, and kept in a table of this shape.
  Shape table_shape_;
  HeadMatrices table_;
  StridedLayout table_masks_;   // For each entry, its row of the mask.
  StridedLayout table_limits_;  // And its limit.
  int64_t heads_;
  int64_t sinks_;
  int64_t blocks_;  // Of queries, in each head.
  int workers_;
  int64_t task_blocks_;
  int64_t worker_floats_;
  std::optional<int64_t> copies_;   // Where in a worker's memory the keys and then the values are, if it copies them.
  std::optional<int64_t> rounded_;  // Likewise if it rounds them to int16.
  size_t worker_scratch_;
  size_t table_scratch_;
  // Unless it is 0, each head has one query, and so many heads at a time go through simd::AttendPart.
  int64_t group_ = 0;
  int64_t query_step_ = 0;  // From head to head.
  size_t partials_scratch_ = 0;
};

}  // namespace caffe2_lite
