#include "predictor/cli/shell/words.h"

#include <charconv>
#include <cstdint>
#include <cstdlib>

#include "caffe2_lite/base/check.h"
#include "predictor/cli/common/text.h"
#include "predictor/tensor_files/utf8.h"

namespace caffe2_lite::cli {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

// Takes what follows a backslash.
std::string TakeEscape(std::string_view& rest) {
  const char c = rest[0];
  rest.remove_prefix(1);
  const size_t length = c == 'x' ? 2 : c == 'u' ? 4 : 0;
  const std::string_view digits = rest.substr(0, length);
  uint16_t code = 0;
  if (length == 0 || digits.size() < length ||
      std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end()) {
    return StrCat(c == 'n' ? '\n' : c == 't' ? '\t' : c);
  }
  rest.remove_prefix(length);
  return c == 'x' ? StrCat(static_cast<char>(code)) : EncodeUtf8(std::u32string(1, code));
}

// The length of the brackets with which `text` begins, or npos if they are not closed.
size_t LiteralLength(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted && (text[i] == '[' || text[i] == '{')) {
      ++depth;
    } else if (!is_quoted && (text[i] == ']' || text[i] == '}') && --depth == 0) {
      return i + 1;
    }
  }
  return std::string_view::npos;
}

// Takes one word, up to the blank or the ";" after it.
std::string TakeWord(std::string_view& rest, std::string& problem) {
  std::string word;
  char quote = '\0';
  while (!rest.empty() && (quote != '\0' || (rest[0] != ';' && kBlanks.find(rest[0]) == std::string_view::npos))) {
    const char c = rest[0];
    if (quote == '\0' && (c == '[' || c == '{') && (word.empty() || word.back() == '=')) {
      const size_t length = LiteralLength(rest);
      if (length == std::string_view::npos) problem = StrCat("a ", c, " is never closed");
      word += rest.substr(0, length);
      rest.remove_prefix(std::min(length, rest.size()));
      continue;
    }
    const char* const home =
        quote == '\0' && rest.starts_with("~/") && (word.empty() || word.back() == '=') ? std::getenv("HOME") : nullptr;
    rest.remove_prefix(1);
    if (home != nullptr) {
      word += home;
    } else if (c == '\\' && !rest.empty()) {
      word += TakeEscape(rest);
    } else if (quote != '\0' ? c == quote : c == '"' || c == '\'') {
      quote = quote != '\0' ? '\0' : c;
    } else {
      word += c;
    }
  }
  if (quote != '\0') problem = StrCat("a ", quote, " is never closed");
  return word;
}

}  // namespace

ParsedLine::ParsedLine(std::string_view line) : commands(1) {
  while (!line.empty()) {
    ends_in_word = false;
    if (line[0] == '#') break;
    if (line[0] == ';') commands.emplace_back();
    if (line[0] == ';' || kBlanks.find(line[0]) != std::string_view::npos) {
      line.remove_prefix(1);
    } else {
      commands.back().push_back(TakeWord(line, problem));
      ends_in_word = true;
    }
  }
}

std::string WithBackslashes(std::string_view text) {
  const std::string escaped = Escaped(text);
  std::string result;
  for (const char c : std::string_view(escaped).substr(1, escaped.size() - 2)) {
    if (std::string_view(" ;#'[{").find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

}  // namespace caffe2_lite::cli
