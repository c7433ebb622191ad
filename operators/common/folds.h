// The Folds of reduction.h that several operators share. Floats are summed in float64, so that a long sum keeps its
// precision.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "operators/common/reduction.h"
#include "operators/common/scalar.h"

namespace caffe2_lite {

// The widest type of T's kind.
template <class T>
using Wide =
    std::conditional_t<std::floating_point<T>, double, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

template <class T, simd::FoldKind kSumKind, class Total = Wide<T>>
struct SumFold {
  using Input = T;
  using State = Total;
  static constexpr simd::FoldKind kKind = kSumKind;
  static State Start() { return 0; }
  static State Step(State sum, T element) {
    const auto x = static_cast<State>(element);
    if constexpr (kKind == simd::FoldKind::kSum) return Merge(sum, x);
    return Merge(sum, kKind == simd::FoldKind::kSumOfMagnitudes ? scalar::Abs(x) : scalar::Mul()(x, x));
  }
  static State Merge(State a, State b) { return scalar::Add()(a, b); }
};

// Booleans are folded as bytes, which the compiler vectorises.
template <class T, simd::FoldKind kExtremeKind>
struct ExtremeFold {
  using Input = std::conditional_t<std::same_as<T, bool>, uint8_t, T>;
  using State = Input;
  static constexpr simd::FoldKind kKind = kExtremeKind;
  // The value that every other beats, which is also the result for no elements.
  static State Start() { return kKind == simd::FoldKind::kMax ? scalar::kLowest<T> : scalar::kHighest<T>; }
  static State Step(State best, Input x) { return Merge(best, x); }
  static State Merge(State a, State b) {
    return kKind == simd::FoldKind::kMax ? scalar::Max()(a, b) : scalar::Min()(a, b);
  }
};

// Each of these is a Fold for every element type.
template <class T>
using Sum = SumFold<T, simd::FoldKind::kSum>;
template <class T>
using SumOfMagnitudes = SumFold<T, simd::FoldKind::kSumOfMagnitudes>;
template <class T>
using SumOfSquares = SumFold<T, simd::FoldKind::kSumOfSquares>;
template <class T>
using Largest = ExtremeFold<T, simd::FoldKind::kMax>;
template <class T>
using Smallest = ExtremeFold<T, simd::FoldKind::kMin>;

// What an operator makes of a state.
inline constexpr auto kTotal = [](auto total, int64_t) { return total; };
inline constexpr auto kMean = []<class Total>(Total sum, int64_t length) {
  // The mean of nothing is NaN, which is 0 as an integer.
  return std::integral<Total> && length == 0 ? Total{0} : sum / static_cast<Total>(length);
};

template <class T, class State, auto kResult>
T FinishAs(State state, int64_t length) {
  return scalar::Convert<T>(kResult(state, length));
}

// The Reducer for input 0, whose outputs have its type.
template <class Types, template <class> class Fold, auto kResult>
Reducer ReducerFor(const PrepareContext& ctx) {
  return Types::Dispatch(ctx.Input(0, Types::kSet).dtype, [&]<class T>() {
    return MakeReducer<Fold<T>, FinishAs<T, typename Fold<T>::State, kResult>>(ctx.tuned());
  });
}

}  // namespace caffe2_lite
