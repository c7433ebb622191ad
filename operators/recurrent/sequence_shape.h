#pragma once

#include <algorithm>
#include <cstdint>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// The steps that one RecurrentNetwork takes, and where it has its operands.
class SequenceShape {
 public:
  static constexpr int kLengths = 1;
  static constexpr int kFirstState = 2;

  // `inputs` counts those of the operator that come before what its step net captures.
  SequenceShape(const PrepareContext& ctx, int inputs, bool reverse)
      : steps_(ctx.Input(0).shape[0]),
        batch_(ctx.Input(0).shape[1]),
        given_states_(inputs - kFirstState),
        wanted_states_(ctx.num_outputs() - 1),
        reverse_(reverse),
        lengths_(ctx.HasInput(kLengths) ? ctx.Input(kLengths).dtype : DType::kUndefined) {}

  int64_t steps() const { return steps_; }
  int64_t batch() const { return batch_; }
  bool has_lengths() const { return lengths_ != DType::kUndefined; }

  // Null for a state that starts at zero, and for one that is not wanted.
  const void* InitialState(const RunContext& run, int i) const {
    return i < given_states_ ? run.In(kFirstState + i) : nullptr;
  }
  void* FinalState(const RunContext& run, int i) const { return i < wanted_states_ ? run.Out(1 + i) : nullptr; }

  int64_t Length(const RunContext& run, int64_t sample) const {
    if (!has_lengths()) return steps_;
    return lengths_ == DType::kInt64 ? run.In<int64_t>(kLengths)[sample] : run.In<int32_t>(kLengths)[sample];
  }

  // Checks the lengths, and returns the longest.
  int64_t Iterations(const RunContext& run) const {
    int64_t longest = 0;
    for (int64_t sample = 0; sample < batch_; ++sample) {
      const int64_t length = Length(run, sample);
      C2L_CHECK(length >= 0 && length <= steps_, "the sequence length of sample ", sample, " is ", length,
                " but X has ", steps_, " steps");
      longest = std::max(longest, length);
    }
    return longest;
  }

  int64_t StepAt(int64_t iteration, int64_t iterations) const {
    return reverse_ ? iterations - 1 - iteration : iteration;
  }

 private:
  int64_t steps_;
  int64_t batch_;
  int given_states_;
  int wanted_states_;
  bool reverse_;
  DType lengths_;
};

}  // namespace caffe2_lite
