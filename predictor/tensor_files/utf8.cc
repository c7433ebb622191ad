#include "predictor/tensor_files/utf8.h"

#include <bit>
#include <cstdint>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

bool IsCharacter(char32_t code) { return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF); }

// How many bytes follow the first one. Each holds six bits.
int TailLength(char32_t code) { return (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0); }

}  // namespace

std::string EncodeUtf8(std::u32string_view text) {
  std::string bytes;
  for (const char32_t code : text) {
    C2L_CHECK(IsCharacter(code), "a string holds ", uint32_t{code}, ", which is no Unicode character");
    const int tail = TailLength(code);
    const unsigned marker = tail == 0 ? 0 : 0xFF80U >> tail;
    bytes += static_cast<char>(marker | (code >> (6 * tail)));
    for (int i = tail - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
  }
  return bytes;
}

std::optional<std::u32string> DecodeUtf8(std::string_view bytes) {
  std::u32string text;
  for (size_t at = 0; at < bytes.size();) {
    const auto first = static_cast<uint8_t>(bytes[at++]);
    const int ones = std::countl_one(first);
    if (ones == 1 || ones > 4) return std::nullopt;
    const int tail = ones == 0 ? 0 : ones - 1;
    char32_t code = first & (0x7F >> ones);
    for (int i = 0; i < tail; ++i, ++at) {
      if (at == bytes.size() || (bytes[at] & 0xC0) != 0x80) return std::nullopt;
      code = (code << 6) | (bytes[at] & 0x3F);
    }
    if (!IsCharacter(code) || TailLength(code) != tail) return std::nullopt;
    text += code;
  }
  return text;
}

}  // namespace caffe2_lite
