// Has the compiler vectorise a function of single elements, so that one definition gives a kernel and its plain twin.
// It is for functions that are exact and have no branch that a select cannot replace.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "operators/common/row.h"
#include "operators/cpu/simd/target.h"

// These loops wait for memory, so they would gain little from a third version for AVX-512.
#ifdef __x86_64__
#define C2L_VECTOR_LOOP [[gnu::target("avx2,fma"), gnu::flatten]]
#else
#define C2L_VECTOR_LOOP [[gnu::flatten]]
#endif

namespace caffe2_lite {

// Whether the instruction set in force has vectors, and with them fused multiply-adds.
inline bool HasVectors() {
  const std::string_view name = simd::InstructionSet();
  return name.starts_with("AVX") || name == "NEON";
}

namespace vector_row {

// GCC vectorises little that takes a bool, so a function gets its byte instead.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// Room for the copies of an element. Unlike a value-initialised array, it costs nothing until it is used.
template <class T, int kLanes>
struct Copies {
  Copies() {}  // NOLINT(modernize-use-equals-default): that would clear the elements.

  std::array<Stored<T>, kLanes> elements;
};

// An input, some lanes at a time.
template <class T>
struct Source {
  // If it repeats one element, it gives the same copies of that each time.
  template <size_t kLanes>
  Source(const void* data, int64_t step, std::array<Stored<T>, kLanes>&& copies)
      : next(static_cast<const Stored<T>*>(data)), stride(step * kLanes) {
    if (step != 0) return;
    copies.fill(Stored<T>{*next});
    next = copies.data();
  }

  Stored<T> operator[](int lane) const { return next[lane]; }

  const Stored<T>* next;
  int64_t stride;
};

template <class Fn, class... Ins>
constexpr bool kHasEasyCase = requires(Ins... in) { Fn::IsEasy(in...); };

// At -O2, GCC vectorises only a loop whose length it knows. Either compiler must also know that no store changes a
// later load.
template <int kLanes, class Out, class Compute>
void StoreLanes(Stored<Out>* out, const Compute& compute) {
#ifdef __clang__
  std::array<Stored<Out>, kLanes> results;
  for (int lane = 0; lane < kLanes; ++lane) results[lane] = static_cast<Out>(compute(lane));
  std::ranges::copy(results, out);
#else
#pragma GCC ivdep
#pragma GCC unroll 2
  for (int lane = 0; lane < kLanes; ++lane) out[lane] = static_cast<Out>(compute(lane));
#endif
}

template <int kLanes, class Fn, class Out, class... Ins>
void MapLanes(Stored<Out>* out, int64_t count, Source<Ins>... in) {
  for (const Stored<Out>* const end = out + count; out != end; out += kLanes, ((in.next += in.stride), ...)) {
    if constexpr (kHasEasyCase<Fn, Ins...>) {
      // It is as wide as the inputs, so that no mask needs narrowing.
      using Mask = std::conditional_t<(... && (sizeof(Ins) == 8)), int64_t, int32_t>;
      Mask hard = 0;
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) hard |= Fn::IsEasy(in[lane]...) ? Mask{0} : Mask{-1};
      if (hard == 0) {
        StoreLanes<kLanes, Out>(out, [&](int lane) { return Fn::Easy(in[lane]...); });
      } else {
        for (int lane = 0; lane < kLanes; ++lane) out[lane] = static_cast<Out>(Fn()(in[lane]...));
      }
    } else {
      StoreLanes<kLanes, Out>(out, [&](int lane) { return Fn()(in[lane]...); });
    }
  }
}

// Computes the first `count` elements of a row, which must be a multiple of kLanes.
template <int kLanes, class Fn, class Out, class... Ins, size_t... kInput>
C2L_VECTOR_LOOP void MapWholeVectors(const Row& row, int64_t count, std::index_sequence<kInput...> /*inputs*/) {
  MapLanes<kLanes, Fn, Out, Ins...>(static_cast<Stored<Out>*>(row.out), count,
                                    Source<Ins>(row.in[kInput], row.step[kInput], Copies<Ins, kLanes>().elements)...);
}

}  // namespace vector_row

// The twin of MapRow, for use only if HasVectors().
//
// A function that the compiler cannot vectorise may have an easy case that it can. It then has the static members
// `IsEasy(in...)` and `Easy(in...)`, and the latter serves wherever the former holds for a whole stretch of elements.
template <class Fn, class Out, class... Ins>
void VectorRow(const Row& row) {
  // One 32-byte vector of the narrowest type, or enough elements to pay for the test of the easy case.
  constexpr int kLanes = vector_row::kHasEasyCase<Fn, Ins...> ? 32 : 32 / std::min({sizeof(Out), sizeof(Ins)...});
  const int64_t whole = row.count / kLanes * kLanes;
  if (whole == 0) return MapRow<Fn, Out, Ins...>(row);
  vector_row::MapWholeVectors<kLanes, Fn, Out, Ins...>(row, whole, std::index_sequence_for<Ins...>());
  if (whole == row.count) return;
  Row rest = {{}, row.step, static_cast<Out*>(row.out) + whole, row.count - whole};
  int i = 0;
  ((rest.in[i] = static_cast<const Ins*>(row.in[i]) + whole * row.step[i], ++i), ...);
  MapRow<Fn, Out, Ins...>(rest);
}

// One or the other of the twins.
template <class Fn, class Out, class... Ins>
ElementFunction ExactFunction(bool tuned) {
  if (!tuned || !HasVectors()) return {DTypeOf<Out>(), MapRow<Fn, Out, Ins...>};
  return {DTypeOf<Out>(), VectorRow<Fn, Out, Ins...>,
          vector_row::kHasEasyCase<Fn, Ins...> ? ElementFunction::kVectorPolynomial : ElementFunction::kVectorStep};
}

}  // namespace caffe2_lite
