// Splitting CSV into rows and cells.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace caffe2_lite {

struct CsvRow {
  int64_t line;                    // From 1.
  std::vector<std::string> cells;  // Without quotes, the blanks around them, or empty ones at the end.
};

// In order of precedence, since a comma may also be a decimal mark.
constexpr std::string_view kCsvDelimiters = "\t;|,";
// Besides those, a space stands for any run of blanks, and this for a single column.
constexpr char kNoDelimiter = '\0';

// The first of those that stands outside quotes in a line that begins as a number does, or else in any line.
char FindDelimiter(std::string_view text, char otherwise);

// Leaves out the rows in which every cell is empty.
std::vector<CsvRow> SplitRows(std::string_view text, char delimiter);

}  // namespace caffe2_lite
