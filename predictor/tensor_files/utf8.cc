#include "predictor/tensor_files/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdint>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

std::string EncodeUtf8(std::u32string_view text) {
  std::string bytes;
  for (const char32_t character : text) {
    const auto code = static_cast<utf8proc_int32_t>(character);
    C2L_CHECK(utf8proc_codepoint_valid(code), "a string holds ", uint32_t{character},
              ", which is no Unicode character");
    utf8proc_uint8_t encoded[4];
    bytes.append(encoded, encoded + utf8proc_encode_char(code, encoded));
  }
  return bytes;
}

std::optional<std::u32string> DecodeUtf8(std::string_view bytes) {
  std::u32string text;
  while (!bytes.empty()) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes.data()), std::ssize(bytes), &code);
    if (length < 0) return std::nullopt;
    text += static_cast<char32_t>(code);
    bytes.remove_prefix(length);
  }
  return text;
}

void CheckUtf8(std::string_view bytes) {
  const auto* const data = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  for (int64_t at = 0; at < std::ssize(bytes);) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(data + at, std::ssize(bytes) - at, &code);
    C2L_CHECK(length > 0, "line ", std::count(data, data + at, '\n') + 1, " is not UTF-8: it holds the byte ",
              Quoted(bytes.substr(at, 1)), "; save the file as UTF-8");
    at += length;
  }
}

}  // namespace caffe2_lite
