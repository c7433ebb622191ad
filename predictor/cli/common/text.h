// Laying out text for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace caffe2_lite::cli {

using Table = std::vector<std::vector<std::string>>;

// Indented rows in aligned columns. The first `numbers` columns are aligned to the right.
std::string Format(Table table, size_t numbers = 0);

// Puts `margin` before each line, and ends the last one.
std::string Indented(std::string_view text, std::string_view margin);

// The pieces of `text` between separators, empty ones included.
std::vector<std::string> Split(std::string_view text, char separator);

// "1 case", "2 cases".
std::string Count(int64_t count, std::string_view noun);

// In double quotes, with escapes that the shell reads: \", \\, \n, \t, and \xNN or \uNNNN for any other control code.
std::string Escaped(std::string_view text);
// The name itself, unless a terminal would not show it as it is.
std::string Printable(std::string_view name);

// Three significant digits.
std::string Rounded(double value);

// Three significant digits and a unit: "12.3 ms", "4.10 MB".
std::string Duration(double seconds);
std::string Bytes(size_t bytes);
std::string Flops(double count);

}  // namespace caffe2_lite::cli
