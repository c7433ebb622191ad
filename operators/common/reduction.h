// Reducing a tensor over any set of axes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/line_tiles.h"
#include "operators/common/strided_loop.h"
#include "operators/cpu/simd/reduce.h"

namespace caffe2_lite {

class SizeContext;

// The typed loops of a reduction. Each output element has a state, into which its inputs are folded.
struct Reducer {
  static constexpr size_t kMaxStateBytes = 24;

  DType output;
  size_t state_bytes;
  void (*start)(void* states, int64_t count);
  simd::FoldLoop fold;
  // Folds the states of later inputs into `states`. It may be null.
  void (*merge)(const void* later, int64_t count, void* states);
  // `length` is the number of inputs that went into each state.
  void (*finish)(const void* states, int64_t count, int64_t length, void* y);
};

// The loops that follow from a Fold, which is a class with these members:
//   using Input, State;
//   static State Start();
//   static State Step(State, Input);
//   static State Merge(State earlier, State later);  // Optional. Lets threads share a line.
//   static constexpr simd::FoldKind kKind;           // Optional. Says that the order of the inputs does not matter.
template <class Fold>
struct FoldLoops {
  using Input = typename Fold::Input;
  using State = typename Fold::State;
  static_assert(sizeof(State) <= Reducer::kMaxStateBytes && alignof(State) <= alignof(std::max_align_t));

  static constexpr bool kIsUnordered = requires { Fold::kKind; };
  static constexpr int64_t kLanes = sizeof(State) == 1 ? 32 : 8;

  static void Start(void* states, int64_t count) { std::fill_n(static_cast<State*>(states), count, Fold::Start()); }

  static void FoldLines(const void* elements, const simd::Lines& lines, void* all_states) {
    const auto* const x = static_cast<const Input*>(elements);
    auto* const states = static_cast<State*>(all_states);
    int64_t group = 0;
    if constexpr (!kIsUnordered) {
      for (; lines.are_rows() && group + 4 <= lines.groups; group += 4)
        FoldFourRows(x + group * lines.group_stride, lines.group_stride, lines.length, states + group);
    }
    for (; group < lines.groups; ++group) {
      const Input* const first = x + group * lines.group_stride;
      if (lines.are_rows()) {
        states[group] = FoldRow(first, lines.length, states[group]);
      } else {
        for (int64_t i = 0; i < lines.length; ++i)
          FoldColumns(first + i * lines.stride, lines.width, states + group * lines.width);
      }
    }
  }

  static void Merge(const void* later, int64_t count, void* all_states) {
    auto* const states = static_cast<State*>(all_states);
    for (int64_t i = 0; i < count; ++i) states[i] = Fold::Merge(states[i], static_cast<const State*>(later)[i]);
  }

  template <class Output, auto kFinish>
  static void Finish(const void* states, int64_t count, int64_t length, void* y) {
    for (int64_t i = 0; i < count; ++i)
      static_cast<Output*>(y)[i] = kFinish(static_cast<const State*>(states)[i], length);
  }

 private:
  static State FoldRow(const Input* x, int64_t count, State total) {
    int64_t i = 0;
    if constexpr (kIsUnordered) {
      if (count >= 2 * kLanes) {
        std::array<State, kLanes> lanes;
        lanes.fill(Fold::Start());
        for (; i + kLanes <= count; i += kLanes) StepLanes(x + i, lanes.data());
        for (const State& lane : lanes) total = Fold::Merge(total, lane);
      }
    }
    for (; i < count; ++i) total = Fold::Step(total, x[i]);
    return total;
  }

  // One row alone would wait for each step.
  static void FoldFourRows(const Input* x, int64_t stride, int64_t count, State* states) {
    std::array<State, 4> totals = {states[0], states[1], states[2], states[3]};
    for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 4
      for (int row = 0; row < 4; ++row) totals[row] = Fold::Step(totals[row], x[row * stride + i]);
    }
    std::ranges::copy(totals, states);
  }

  static void FoldColumns(const Input* x, int64_t count, State* states) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) StepLanes(x + i, states + i);
    for (; i < count; ++i) states[i] = Fold::Step(states[i], x[i]);
  }

  // The fixed length lets the compiler vectorise this at -O2.
  static void StepLanes(const Input* __restrict x, State* __restrict states) {
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < kLanes; ++lane) states[lane] = Fold::Step(states[lane], x[lane]);
  }
};

// The loop that folds lines, which is a vector kernel if `tuned` and there is one.
template <class Fold>
simd::FoldLoop FoldLoopOf(bool tuned) {
  simd::FoldLoop loop = nullptr;
  if constexpr (FoldLoops<Fold>::kIsUnordered) {
    using Input = typename Fold::Input;
    // The vector kernels sum integers only as integers.
    if (tuned && std::is_integral_v<Input> == std::is_integral_v<typename Fold::State>)
      loop = simd::FoldLoopFor(Fold::kKind, DTypeOf<Input>());
  }
  return loop != nullptr ? loop : FoldLoops<Fold>::FoldLines;
}

// The Reducer whose outputs are `kFinish(state, length)`.
template <class Fold, auto kFinish>
Reducer MakeReducer(bool tuned) {
  using Loops = FoldLoops<Fold>;
  using Output = decltype(kFinish(Fold::Start(), 0));
  Reducer reducer = {.output = DTypeOf<Output>(),
                     .state_bytes = sizeof(typename Fold::State),
                     .start = Loops::Start,
                     .fold = FoldLoopOf<Fold>(tuned),
                     .merge = nullptr,
                     .finish = Loops::template Finish<Output, kFinish>};
  if constexpr (requires { &Fold::Merge; }) reducer.merge = Loops::Merge;
  return reducer;
}

// Reduces input 0 over the axes for which `reduced` is true. Where the outputs are too few to keep threads busy, each
// is folded in parts. Those depend only on the shape, and so does the result.
class AxesReduction {
 public:
  AxesReduction(PrepareContext& ctx, const std::vector<bool>& reduced, const Reducer& reducer);

  void operator()(const RunContext& run) const { Into(run, run.Out(0)); }
  void Into(const RunContext& run, void* y) const;

 private:
  // Starts the states of a tile's lines, and folds one of the parts of each.
  void FoldPart(const void* x, const LineTiles::Tile& tile, int64_t part, void* states) const;

  Reducer reducer_;
  int64_t input_width_;
  StridedLoop reduced_;
  StridedLoop groups_;  // The kept axes that come before a reduced one.
  int64_t columns_;     // The size of the other kept axes.
  LineTiles tiles_;
  int64_t parts_ = 1;
  size_t scratch_ = 0;
};

// The size rule of a reduction over the axes for which `reduced` is true.
void SetReducedShape(SizeContext& ctx, const std::vector<bool>& reduced, bool keep_dims);

// Sets output 0 and returns an AxesReduction.
Kernel PrepareReduction(PrepareContext& ctx, const std::vector<bool>& reduced, bool keep_dims, const Reducer& reducer);

}  // namespace caffe2_lite
