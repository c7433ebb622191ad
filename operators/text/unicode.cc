#include "operators/text/unicode.h"

#include <utf8proc.h>

#include <array>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/function_ref.h"

namespace caffe2_lite {
namespace {

constexpr int32_t kSharpS = 0xDF;
constexpr int32_t kDottedCapitalI = 0x130;
constexpr int32_t kDotlessSmallI = 0x131;

std::string MapCharacters(std::string_view text, FunctionRef<int32_t(int32_t)> map) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Character character = FirstCharacter(text);
    std::array<utf8proc_uint8_t, 4> bytes = {};
    result.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(map(character.code), bytes.data()));
    text.remove_prefix(character.bytes);
  }
  return result;
}

}  // namespace

Character FirstCharacter(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(bytes, std::ssize(text), &code);
  C2L_CHECK(length > 0, "a string is not UTF-8: no character begins at its byte of value ", int{*bytes});
  return {code, static_cast<size_t>(length)};
}

int64_t CountCharacters(std::string_view text) {
  int64_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(FirstCharacter(text).bytes);
  return count;
}

bool IsWhitespace(int32_t code) {
  const utf8proc_property_t* property = utf8proc_get_property(code);
  return property->category == UTF8PROC_CATEGORY_ZS || property->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_B || property->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

CaseMapping::CaseMapping(std::string_view locale) {
  const std::string_view language = locale.substr(0, locale.find_first_of("_-.@"));
  turkic_ = language == "tr" || language == "az";
}

std::string CaseMapping::Lower(std::string_view text) const {
  return MapCharacters(text,
                       [&](int32_t code) { return turkic_ && code == 'I' ? kDotlessSmallI : utf8proc_tolower(code); });
}

std::string CaseMapping::Upper(std::string_view text) const {
  return MapCharacters(text, [&](int32_t code) {
    if (code == kSharpS) return code;  // utf8proc departs from Unicode here, and gives the rare capital.
    return turkic_ && code == 'i' ? kDottedCapitalI : utf8proc_toupper(code);
  });
}

}  // namespace caffe2_lite
