// The arguments of the Attention operator, which the host and the devices share.
#pragma once

#include <cstdint>
#include <optional>

#include "operators/cpu/simd/attention.h"
#include "operators/cpu/simd/key_window.h"
#include "operators/nn/heads.h"

namespace caffe2_lite {

struct AttentionArgs {
  enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };
  enum Output : uint8_t { kY, kPresentKey, kPresentValue, kScores };

  // What the scores output shows: the result of this stage.
  enum class Stage : uint8_t { kProduct, kSoftcap, kBias, kSoftmax };

  // Only the internal form has the arguments that put the steps of an operand of rank 4 before its heads.
  AttentionArgs(const Args& args, bool is_internal);

  Heads HeadsOf(const PrepareContext& ctx, Input input) const;
  Heads ResultHeads(const PrepareContext& ctx, const Heads& q, int64_t value_size) const;
  simd::Weighting WeightingFor(const Heads& q) const;
  KeyWindow WindowFor(const PrepareContext& ctx, const Heads& q) const;

  int64_t q_heads;
  int64_t kv_heads;
  std::optional<float> scale;
  float softcap;
  int64_t left_window;
  int64_t right_window;  // 0 if it is causal.
  Stage shown;
  bool wide_softmax;
  Shape steps_first;  // Inputs.
  bool y_steps_first = false;
};

// All the keys or all the values, past and new, as they lie in the input `buffer`. The layout has the shape of the
// present or, if the operator has no past, of K or V.
struct CachedHeads {
  int buffer;
  StridedLayout layout;
};

// Attention that reads a KV cache where it lies, and takes only the shapes of K, V and the past. It gives only Y, and
// throws unless the tuned kernel serves.
Kernel PrepareCachedAttention(PrepareContext& ctx, const AttentionArgs& options, const CachedHeads& keys,
                              const CachedHeads& values);

}  // namespace caffe2_lite
