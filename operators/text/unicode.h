// Characters of UTF-8 text. The tables are utf8proc's, so no locale need be installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace caffe2_lite {

struct Character {
  int32_t code;
  size_t bytes;
};

// `text` must not be empty. This and the functions below throw on bytes that are not UTF-8.
Character FirstCharacter(std::string_view text);

int64_t CountCharacters(std::string_view text);

// The characters that Python's str.split() takes for whitespace.
bool IsWhitespace(int32_t code);

// Changes case one character for one, so "ß" has no upper case.
class CaseMapping {
 public:
  // `locale` is a name such as "en_US.UTF-8". Only Turkish and Azeri differ from the rest, in their two kinds of i.
  explicit CaseMapping(std::string_view locale);

  std::string Lower(std::string_view text) const;
  std::string Upper(std::string_view text) const;

 private:
  bool turkic_;
};

}  // namespace caffe2_lite
