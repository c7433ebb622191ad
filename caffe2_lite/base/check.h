// Building messages and throwing Error.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "caffe2_lite/dtype.h"
#include "caffe2_lite/error.h"

namespace caffe2_lite {

// Appends one piece of a message. A list of integers reads "[2,3]".
void AppendTo(std::string& text, std::string_view piece);
void AppendTo(std::string& text, double piece);
void AppendTo(std::string& text, DType piece);
void AppendTo(std::string& text, std::span<const int64_t> piece);
inline void AppendTo(std::string& text, const Error& piece) { text += piece.what(); }
inline void AppendTo(std::string& /*text*/, ErrorCode /*piece*/) {}
template <std::integral T>
void AppendTo(std::string& text, T piece) {
  if constexpr (std::same_as<T, char>) {
    text += piece;
  } else {
    text += std::to_string(piece);
  }
}

template <class... Pieces>
std::string StrCat(const Pieces&... pieces) {
  std::string text;
  (AppendTo(text, pieces), ...);
  return text;
}

// A name in double quotes.
std::string Quoted(std::string_view name);

std::string Join(std::span<const std::string> pieces, std::string_view separator);

// An Error with these pieces for its message. It has the code of the first that is an ErrorCode or an Error, so an
// error keeps its code as it is explained. Otherwise it blames the input, and a load then blames the model instead.
template <class... Pieces>
Error MakeError(const Pieces&... pieces) {
  ErrorCode code = ErrorCode::kInvalidInput;
  [[maybe_unused]] const auto take = [&]<class T>(const T& piece) {
    if constexpr (std::same_as<T, ErrorCode>) code = piece;
    if constexpr (std::derived_from<T, Error>) code = piece.code();
    return std::same_as<T, ErrorCode> || std::derived_from<T, Error>;
  };
  static_cast<void>((take(pieces) || ...));
  return Error(StrCat(pieces...), code);
}

// Their messages, and their code if they have just one. Otherwise the default.
Error Join(std::span<const Error> errors, std::string_view separator);

template <class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const Pieces&... pieces) {
  throw MakeError(pieces...);
}

// Logs through glog, which the library never initialises.
void Warn(std::string_view message);

}  // namespace caffe2_lite

// Throws Error with the given pieces, which should say what was found and what was needed.
#define C2L_CHECK(condition, ...) (__builtin_expect(!!(condition), 1) ? void() : ::caffe2_lite::Fail(__VA_ARGS__))
