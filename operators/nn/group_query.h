// The parts of GroupQueryAttention, which the operator shares with its form that appends to a cache in place.
//
// A call first appends the new keys and values to float32 buffers of [batch, key heads, capacity, head size], and then
// attends to those. Each sample has a length of its own, and nothing beyond that is read.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "caffe2_lite/operator/operator.h"
#include "operators/cpu/simd/attention.h"
#include "operators/nn/rotation.h"

namespace caffe2_lite {

struct GroupQueryArgs {
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastKeys,  // Each sample's length, less one.
    kTotal,
    kCos,
    kSin,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths,
    kInputs,
  };
  enum Output : uint8_t { kY, kPresentKey, kPresentValue, kScores };
  enum class Shown : uint8_t { kNothing, kScores, kWeights };
  enum class Scales : uint8_t { kNone, kPerTensor, kPerChannel };

  explicit GroupQueryArgs(const Args& args);

  bool is_quantized() const { return key_scales != Scales::kNone; }

  int64_t heads;
  int64_t kv_heads;
  float scale;  // 0 stands for 1 / sqrt(head size).
  float softcap;
  std::optional<int64_t> window;  // The keys that a query sees, with its own.
  bool is_causal;
  bool rotates;
  bool interleaved;
  bool has_zero_sink;
  bool slides;  // The cache keeps its length, and holds the latest positions.
  Shown shown;
  Scales key_scales;
  Scales value_scales;
  int64_t cache_bits;
  float query_epsilon;
  float key_epsilon;
};

// The sizes of a call, and what it does with the new tokens. `args` must outlive it.
class GroupQueryCall {
 public:
  using Input = GroupQueryArgs::Input;

  // All count positions.
  struct Sample {
    int64_t first;   // Of the first query.
    int64_t fresh;   // The keys that are appended there.
    int64_t length;  // The end of the keys that are no padding.
    int64_t origin;  // Of the buffer's first row. It is 0 unless the cache slides.
  };

  // The operator's own inputs begin at `first_input`. It checks all of them but the cache's scales and type.
  GroupQueryCall(const PrepareContext& ctx, const GroupQueryArgs& args, int first_input = 0);

  const GroupQueryArgs& args() const { return *args_; }
  Shape ResultShape() const { return {batch, steps, args_->heads * size}; }
  simd::Weighting weighting() const;

  template <class T>
  const T* In(const RunContext& run, Input input) const {
    return run.In<T>(first_input_ + input);
  }
  // Throws if the sample's lengths do not fit the cache.
  Sample SampleAt(const RunContext& run, int64_t sample) const;
  // How many of the latest positions a sliding cache holds.
  int64_t HeldOf(int64_t length) const;
  // The rows of the buffer that a query sees.
  KeyRange Visible(const Sample& sample, int64_t step) const;

  // Writes the new queries, keys or values, normalised and rotated, to [batch, heads, capacity, size]. Queries begin at
  // the first row, and the others at their positions.
  void Write(const RunContext& run, Input input, float* buffer, int64_t capacity) const;

  int64_t batch = 0;
  int64_t steps = 0;
  int64_t size = 0;  // Of a head.
  int64_t total = 0;
  int64_t past_capacity = 0;
  bool shares_cache = false;  // There are no new keys: another layer has appended them to the past.

 private:
  void ReadHeads(const PrepareContext& ctx);
  void CheckExtras(const PrepareContext& ctx) const;
  int64_t PositionOf(const RunContext& run, const Sample& at, int64_t sample, int64_t step) const;
  bool is_first_prompt() const { return steps == total; }

  const GroupQueryArgs* args_;
  int first_input_;
  bool is_packed_ = false;
  Rotation rotation_ = {};
  int64_t angles_ = 0;  // The rows of the tables of cosines and sines.
};

// Computes Y and, if the operator has that output, the scores. Y must not be empty.
using GroupQueryAttender = std::function<void(const RunContext& run, const float* keys, const float* values)>;
GroupQueryAttender PrepareAttender(PrepareContext& ctx, const GroupQueryCall& call, int64_t capacity);

}  // namespace caffe2_lite
