#include "caffe2_lite/base/control_codes.h"

#include <utf8proc.h>

#include <array>
#include <cstdio>

namespace caffe2_lite {
namespace {

bool IsControl(int code) {
  return code < ' ' || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e || code == 0x200f ||
         (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string EscapeControlCodes(std::string_view text, std::string_view kept) {
  std::string escaped;
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const auto* const bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at);
    if ((*bytes >= ' ' && *bytes < 0x7f) || kept.find(text[at]) != std::string_view::npos) {
      ++at;
      continue;
    }
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(bytes, static_cast<utf8proc_ssize_t>(text.size() - at), &code);
    const size_t next = at + (length < 0 ? 1 : length);
    if (length < 0 || IsControl(code)) {
      const bool is_byte = length < 0 || code < ' ';
      std::array<char, 16> spelled = {};
      std::snprintf(spelled.data(), spelled.size(), is_byte ? "\\x%02x" : "\\u%04x", is_byte ? *bytes : code);
      escaped.append(text.substr(copied, at - copied)).append(spelled.data());
      copied = next;
    }
    at = next;
  }
  return escaped.append(text.substr(copied));
}

}  // namespace caffe2_lite
