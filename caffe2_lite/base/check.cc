#include "caffe2_lite/base/check.h"

#include <glog/logging.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "caffe2_lite/base/control_codes.h"

namespace caffe2_lite {

void AppendTo(std::string& text, std::string_view piece) { text += piece; }

void AppendTo(std::string& text, double piece) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::snprintf(digits.data(), digits.size(), "%g", piece));
}

void AppendTo(std::string& text, DType piece) { text += DTypeName(piece); }

void AppendTo(std::string& text, std::span<const int64_t> piece) {
  text += '[';
  for (size_t i = 0; i < piece.size(); ++i) {
    if (i > 0) text += ',';
    text += std::to_string(piece[i]);
  }
  text += ']';
}

std::string Quoted(std::string_view name) { return StrCat('"', EscapeControlCodes(name), '"'); }

std::string Join(std::span<const std::string> pieces, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (i > 0) text += separator;
    text += pieces[i];
  }
  return text;
}

Error Join(std::span<const Error> errors, std::string_view separator) {
  std::string text;
  for (const Error& error : errors) text += StrCat(&error != errors.data() ? separator : "", error);
  const bool agree =
      !errors.empty() && std::ranges::count(errors, errors[0].code(), &Error::code) == std::ssize(errors);
  return agree ? Error(text, errors[0].code()) : Error(text);
}

void Warn(std::string_view message) { LOG(WARNING) << EscapeControlCodes(message, "\n"); }

}  // namespace caffe2_lite
