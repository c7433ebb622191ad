// Attention with both of its products in int16, for Precision::kFast. The masks and the softmax stay float32.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/attention.h"

namespace caffe2_lite::simd {

// Whether a head of these sizes is faster in int16 on this instruction set.
bool Int16AttentionPays(int64_t queries, int64_t keys, int64_t size, int64_t value_size);

// The keys and values of one head in int16. They are rounded as the first block of queries comes to them.
struct RoundedKeys {
  // The size of `memory`. It is a multiple of a cache line.
  static int64_t Floats(int64_t keys, int64_t size, int64_t value_size);

  float* memory = nullptr;  // Aligned.
  KeyRange readable = {};   // No query sees any other key.
  KeyRange done = {};
};

// As Attend, for K and V with contiguous rows. Each query, key and value is rounded on its own, so a query's result
// depends neither on the others' elements nor on the keys outside its VisibleKeys. A query gets the result of Attend if
// it meets something that is not finite or that would lose too much.
void AttendInInt16(const QueryBlock& block, const Weighting& weighting, RoundedKeys& rounded, float* scratch);

}  // namespace caffe2_lite::simd
