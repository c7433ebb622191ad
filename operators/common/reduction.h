// Reducing a tensor over any set of axes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/strided_loop.h"

namespace caffe2_lite {

class SizeContext;

// The typed loops of a reduction. Each output element has a state, into which its inputs are folded in order.
struct Reducer {
  static constexpr size_t kMaxStateBytes = 24;

  DType output;
  size_t state_bytes;
  void (*start)(void* states, int64_t count);
  // Folds x[0] to x[count - 1] into one state.
  void (*fold_row)(const void* x, int64_t count, void* state);
  // Folds x[i] into states[i].
  void (*fold_columns)(const void* x, int64_t count, void* states);
  // `length` is the number of inputs that went into each state.
  void (*finish)(const void* states, int64_t count, int64_t length, void* y);
};

// The loops that follow from a Fold, which is a class with these members:
//   using Input, State;
//   static State Start();
//   static State Step(State, Input);
//   static State Merge(State, State);  // Optional. Lets a row be folded in interleaved parts, which is faster.
template <class Fold>
struct FoldLoops {
  using Input = typename Fold::Input;
  using State = typename Fold::State;
  static_assert(sizeof(State) <= Reducer::kMaxStateBytes && alignof(State) <= alignof(std::max_align_t));

  static constexpr int64_t kLanes = 8;

  static void Start(void* states, int64_t count) { std::fill_n(static_cast<State*>(states), count, Fold::Start()); }

  static void FoldRow(const void* row, int64_t count, void* state) {
    const auto* x = static_cast<const Input*>(row);
    State total = *static_cast<State*>(state);
    int64_t i = 0;
    if constexpr (requires { Fold::Merge(total, total); }) {
      if (count >= 2 * kLanes) {
        std::array<State, kLanes> lanes;
        lanes.fill(Fold::Start());
        for (; i + kLanes <= count; i += kLanes) StepLanes(x + i, lanes.data());
        for (const State& lane : lanes) total = Fold::Merge(total, lane);
      }
    }
    for (; i < count; ++i) total = Fold::Step(total, x[i]);
    *static_cast<State*>(state) = total;
  }

  static void FoldColumns(const void* row, int64_t count, void* columns) {
    const auto* x = static_cast<const Input*>(row);
    auto* states = static_cast<State*>(columns);
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) StepLanes(x + i, states + i);
    for (; i < count; ++i) states[i] = Fold::Step(states[i], x[i]);
  }

  template <class Output, auto kFinish>
  static void Finish(const void* states, int64_t count, int64_t length, void* y) {
    for (int64_t i = 0; i < count; ++i)
      static_cast<Output*>(y)[i] = kFinish(static_cast<const State*>(states)[i], length);
  }

 private:
  // The fixed length lets the compiler vectorise this at -O2.
  static void StepLanes(const Input* __restrict x, State* __restrict states) {
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < kLanes; ++lane) states[lane] = Fold::Step(states[lane], x[lane]);
  }
};

// The Reducer whose outputs are `kFinish(state, length)`.
template <class Fold, auto kFinish>
Reducer MakeReducer() {
  using Loops = FoldLoops<Fold>;
  using Output = decltype(kFinish(Fold::Start(), 0));
  return {DTypeOf<Output>(), sizeof(typename Fold::State), Loops::Start,
          Loops::FoldRow,    Loops::FoldColumns,           Loops::template Finish<Output, kFinish>};
}

// The size rule of a reduction over the axes for which `reduced` is true.
void SetReducedShape(SizeContext& ctx, const std::vector<bool>& reduced, bool keep_dims);

// Sets output 0 and returns the kernel that reduces input 0 over the axes for which `reduced` is true. One thread
// computes each output element, so the result does not depend on their number.
Kernel PrepareReduction(PrepareContext& ctx, const std::vector<bool>& reduced, bool keep_dims, const Reducer& reducer);

}  // namespace caffe2_lite
