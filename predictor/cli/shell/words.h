// The syntax of a line of the shell.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace caffe2_lite::cli {

using Words = std::vector<std::string>;

// Blanks part words, ";" parts commands, and "#" at the start of a word begins a comment. Quotes of either kind, and a
// backslash, take those meanings away. \n, \t, \xNN and \uNNNN are as in C. A literal in brackets or braces, at the
// start of a word or after "=", is kept as it is.
struct ParsedLine {
  explicit ParsedLine(std::string_view line);

  std::vector<Words> commands;  // At least one, though it may be empty.
  bool ends_in_word = false;    // More characters would join the last word.
  std::string problem;          // Such as a quote that is not closed.
};

// Text that stands for `text` inside a word, within quotes or without.
std::string WithBackslashes(std::string_view text);

}  // namespace caffe2_lite::cli
