// Where C meets C++: arguments are checked on the way in, and exceptions become errors on the way out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "caffe2_lite/c_api.h"
#include "caffe2_lite/error.h"

namespace caffe2_lite::c_api {

// The exception that is being handled, as an error. It is never null, even when memory has run out.
C2lError* CurrentError() noexcept;

// Each function of the interface that can fail is one of these.
template <class Body>
C2lError* Guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return CurrentError();
  }
}

// `what` is the argument's name in c_api.h.
template <class T>
T* NotNull(T* pointer, std::string_view what) {
  if (pointer == nullptr) throw Error(std::string(what) + " is null");
  return pointer;
}

// Guarded, for a function whose result is what `make` returns.
template <class T, class Make>
C2lError* Produce(T* out, const Make& make) noexcept {
  return Guarded([&] {
    *NotNull(out, "out") = {};
    *out = make();
  });
}

// An empty array may be null.
template <class T>
std::span<const T> ArrayOf(const T* first, size_t count, std::string_view what) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
  if (count > PTRDIFF_MAX / sizeof(T)) throw Error("the size of " + std::string(what) + " is negative or too large");
  return {count > 0 ? NotNull(first, what) : first, count};
}

inline std::string InQuotes(std::string_view name) { return '"' + std::string(name) + '"'; }

}  // namespace caffe2_lite::c_api
