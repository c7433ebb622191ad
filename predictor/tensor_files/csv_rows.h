// Splitting CSV into rows and cells.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace caffe2_lite {

struct CsvRow {
  int64_t line;                    // From 1.
  std::vector<std::string> cells;  // Without quotes or the blanks around them. There is at least one.
  size_t used = 0;                 // The cells up to the last that is not empty.
  bool is_blank = false;           // The line has not even a delimiter or quotes.
  bool is_remark = false;          // It begins with "#" and a space, or is just "#".
};

// In order of precedence, since a comma may also be a decimal mark.
constexpr std::string_view kCsvDelimiters = "\t;|,";
// Besides those, a space stands for any run of blanks, and this for a single column.
constexpr char kNoDelimiter = '\0';

// The first of those that stands outside quotes in a line that begins as a number does. Otherwise `blanks`, if such a
// line has any between its words, or else the first that stands in any line but a comment, or else kNoDelimiter.
char FindDelimiter(std::string_view text, char blanks);

// Leaves out only the blank lines at the end.
std::vector<CsvRow> SplitRows(std::string_view text, char delimiter);

}  // namespace caffe2_lite
