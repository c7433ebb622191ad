// Div and Mod, with the easy cases by which VectorRow does without the processor's integer division and without fmod.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "operators/common/scalar.h"

namespace caffe2_lite::division {

// Whether int32 holds it, and also its negation.
template <std::integral T>
bool IsShort(T x) {
  constexpr uint32_t kLimit = std::numeric_limits<int32_t>::max();
  if constexpr (sizeof(T) < sizeof(int32_t)) return true;
  return std::is_signed_v<T> ? scalar::Wrapping(x) + kLimit <= 2 * kLimit : scalar::Wrapping(x) <= kLimit;
}

// It masks bits, since the compiler would turn the sum with a conditional zero into a branch.
template <class T>
T ZeroUnless(bool condition, T x) {
  if constexpr (std::integral<T>) {
    return condition ? x : T{0};
  } else {
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    return std::bit_cast<T>(std::bit_cast<Bits>(x) & (condition ? Bits{-1} : Bits{0}));
  }
}

// A double holds so many more digits than these integers that truncating its quotient is exact.
struct EasyCases {
  template <std::integral T>
  static bool IsEasy(T a, T b) {
    return (int{IsShort(a)} & int{IsShort(b)} & int{b != 0}) != 0;
  }

  template <std::integral T>
  static int32_t Quotient(T a, T b) {
    return static_cast<int32_t>(static_cast<double>(static_cast<int32_t>(a)) / static_cast<int32_t>(b));
  }
};

struct Div : scalar::Div, EasyCases {
  template <class T>
  static T Easy(T a, T b) {
    return static_cast<T>(Quotient(a, b));
  }
};

struct TruncatedMod : scalar::TruncatedMod, EasyCases {
  using EasyCases::IsEasy;

  template <std::floating_point T>
  static bool IsEasy(T a, T b) {
    constexpr T kScale = std::same_as<T, float> ? 0x1p-22 : 0x1p-30;
    return (int{std::abs(a) * kScale < std::abs(b)} & int{std::abs(b) <= std::numeric_limits<T>::max()}) != 0;
  }

  template <class T>
  static T Easy(T a, T b) {
    if constexpr (std::integral<T>) {
      return static_cast<T>(static_cast<int32_t>(a) - Quotient(a, b) * static_cast<int32_t>(b));
    } else {
      // The rounded quotient is right or one too large, and either way the remainder is exact.
      const T divisor = std::abs(b);
      const T remainder = std::fma(-static_cast<T>(static_cast<int32_t>(std::abs(a) / divisor)), divisor, std::abs(a));
      return std::copysign(remainder + ZeroUnless(remainder < 0, divisor), a);
    }
  }
};

// Even a remainder of zero has the sign of the divisor.
struct FlooredMod : TruncatedMod {
  template <class T>
  T operator()(T a, T b) const {
    return Signed(scalar::FlooredMod()(a, b), b);
  }

  template <class T>
  static T Easy(T a, T b) {
    const T remainder = TruncatedMod::Easy(a, b);
    const int wraps = int{remainder != 0} & int{scalar::IsNegative(remainder) != scalar::IsNegative(b)};
    return Signed(static_cast<T>(remainder + ZeroUnless(wraps != 0, b)), b);
  }

 private:
  template <class T>
  static T Signed(T remainder, T b) {
    if constexpr (std::floating_point<T>) return std::copysign(remainder, b);
    return remainder;
  }
};

}  // namespace caffe2_lite::division
