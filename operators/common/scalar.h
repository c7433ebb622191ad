// Arithmetic on single elements that is defined for every input: integers wrap, and NaN spreads as in NumPy.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/host_device.h"

namespace caffe2_lite::scalar {

// `x` in a type whose arithmetic cannot overflow. It is at least as wide as int, or it would be promoted to int.
template <class T>
C2L_HOST_DEVICE constexpr auto Wrapping(T x) {
  if constexpr (std::integral<T>) {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(+x);
  } else {
    return x;
  }
}

template <class T>
C2L_HOST_DEVICE constexpr bool IsNaN(T x) {
  if constexpr (std::floating_point<T>) return std::isnan(x);
  return false;
}

template <class T>
C2L_HOST_DEVICE constexpr bool IsNegative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

// The values that no other is below, or above.
template <class T>
constexpr T kHighest = std::floating_point<T> ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();
template <class T>
constexpr T kLowest = std::floating_point<T> ? static_cast<T>(-kHighest<T>) : std::numeric_limits<T>::min();

// Like static_cast, but a float outside an integer type's range becomes the nearer limit, and NaN becomes 0.
template <class To, class From>
C2L_HOST_DEVICE constexpr To Convert(From x) {
  if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    if (IsNaN(x)) return 0;
    if (x <= static_cast<From>(kLowest<To>)) return kLowest<To>;
    if (x >= static_cast<From>(kHighest<To>)) return kHighest<To>;
  }
  return static_cast<To>(x);
}

template <class T>
C2L_HOST_DEVICE T Negate(T x) {
  return static_cast<T>(-Wrapping(x));
}

template <class T>
C2L_HOST_DEVICE T Abs(T x) {
  if constexpr (std::floating_point<T>) return std::fabs(x);
  return IsNegative(x) ? Negate(x) : x;
}

struct Add {
  template <class T>
  C2L_HOST_DEVICE T operator()(T a, T b) const {
    return static_cast<T>(Wrapping(a) + Wrapping(b));
  }
};

struct Sub {
  template <class T>
  C2L_HOST_DEVICE T operator()(T a, T b) const {
    return static_cast<T>(Wrapping(a) - Wrapping(b));
  }
};

struct Mul {
  template <class T>
  C2L_HOST_DEVICE T operator()(T a, T b) const {
    return static_cast<T>(Wrapping(a) * Wrapping(b));
  }
};

template <std::integral T>
T CheckedDivisor(T divisor) {
  C2L_CHECK(divisor != 0, "integer division by zero");
  return divisor;
}

// Dividing the lowest integer by -1 traps, so that divisor never reaches the processor.
template <std::integral T>
bool IsMinusOne(T x) {
  return std::is_signed_v<T> && x == static_cast<T>(-1);
}

// Integers are truncated toward zero.
struct Div {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::integral<T>) {
      if (IsMinusOne(CheckedDivisor(b))) return Negate(a);
    }
    return static_cast<T>(a / b);
  }
};

// The remainder with the sign of the dividend, as in C.
struct TruncatedMod {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::integral<T>) {
      return IsMinusOne(CheckedDivisor(b)) ? T{0} : static_cast<T>(a % b);
    } else {
      return std::fmod(a, b);
    }
  }
};

// The remainder with the sign of the divisor, as in Python.
struct FlooredMod {
  template <class T>
  T operator()(T a, T b) const {
    const T remainder = TruncatedMod()(a, b);
    return remainder != 0 && IsNegative(remainder) != IsNegative(b) ? static_cast<T>(remainder + b) : remainder;
  }
};

struct Min {
  template <class T>
  C2L_HOST_DEVICE T operator()(T a, T b) const {
    const T smaller = b < a ? b : a;
    return IsNaN(b) ? b : smaller;
  }
};

struct Max {
  template <class T>
  C2L_HOST_DEVICE T operator()(T a, T b) const {
    const T larger = b > a ? b : a;
    return IsNaN(b) ? b : larger;
  }
};

struct PRelu {
  template <class T>
  C2L_HOST_DEVICE T operator()(T x, T slope) const {
    return IsNegative(x) ? Mul()(x, slope) : x;
  }
};

}  // namespace caffe2_lite::scalar
