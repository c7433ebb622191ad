#include "predictor/tensor_files/csv_rows.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

constexpr std::string_view kBlanks = " \t";
constexpr std::string_view kLineEnds = "\r\n";

std::string_view Trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

class Splitter {
 public:
  Splitter(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  std::vector<CsvRow> Rows() {
    std::vector<CsvRow> rows;
    while (!rest_.empty()) {
      // This is how a missing value is written where there is one column.
      const bool is_quoted = rest_.starts_with('"');
      CsvRow row = {line_, {Cell()}};
      const bool is_one_quoted_cell = is_quoted && AtLineEnd();
      while (!AtLineEnd()) {
        if (delimiter_ != ' ') rest_.remove_prefix(1);
        row.cells.push_back(Cell());
      }
      rest_.remove_prefix(rest_.starts_with(kLineEnds) ? 2 : std::min<size_t>(1, rest_.size()));
      ++line_;
      while (!is_one_quoted_cell && !row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
      if (!row.cells.empty()) rows.push_back(std::move(row));
    }
    return rows;
  }

 private:
  bool AtLineEnd() const { return rest_.empty() || rest_[0] == '\r' || rest_[0] == '\n'; }
  bool AtCellEnd() const { return AtLineEnd() || rest_[0] == delimiter_ || (delimiter_ == ' ' && rest_[0] == '\t'); }

  // Stops before the delimiter or the end of the line.
  std::string Cell() {
    while (rest_.starts_with(' ') || (rest_.starts_with('\t') && delimiter_ != '\t')) rest_.remove_prefix(1);
    const std::string_view start = rest_;
    std::string quoted = rest_.starts_with('"') ? QuotedPart() : "";
    const std::string_view after = rest_;
    while (!AtCellEnd()) rest_.remove_prefix(1);
    // Quotes that do not enclose the whole cell are part of it.
    const bool is_enclosed = Trimmed(after.substr(0, after.size() - rest_.size())).empty();
    return is_enclosed ? quoted : std::string(Trimmed(start.substr(0, start.size() - rest_.size())));
  }

  // A quote inside is written twice.
  std::string QuotedPart() {
    std::string text;
    for (bool is_first = true; rest_.starts_with('"'); is_first = false) {
      const size_t end = rest_.find('"', 1);
      C2L_CHECK(end != std::string_view::npos, "line ", line_, ": a quote is never closed");
      text += is_first ? rest_.substr(1, end - 1) : rest_.substr(0, end);
      rest_.remove_prefix(end + 1);
    }
    line_ += std::ranges::count(text, '\n');
    return text;
  }

  std::string_view rest_;
  char delimiter_;
  int64_t line_ = 1;
};

}  // namespace

char FindDelimiter(std::string_view text, char otherwise) {
  size_t among_numbers = std::string_view::npos;  // Positions in kCsvDelimiters.
  size_t anywhere = std::string_view::npos;
  bool has_numbers = false;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(kLineEnds), text.size() - 1) + 1;
    const std::string_view line = Trimmed(text.substr(0, text.find_first_of(kLineEnds)));
    text.remove_prefix(end);
    const size_t start = line.find_first_not_of("\t;|, \"+-.");
    const bool is_numbers = start != std::string_view::npos && line[start] >= '0' && line[start] <= '9';
    has_numbers |= is_numbers;
    for (bool is_quoted = false; const char c : line) {
      is_quoted ^= c == '"';
      if (is_quoted) continue;
      anywhere = std::min(anywhere, kCsvDelimiters.find(c));
      if (is_numbers) among_numbers = std::min(among_numbers, kCsvDelimiters.find(c));
    }
  }
  const size_t found = has_numbers ? among_numbers : anywhere;
  return found != std::string_view::npos ? kCsvDelimiters[found] : otherwise;
}

std::vector<CsvRow> SplitRows(std::string_view text, char delimiter) { return Splitter(text, delimiter).Rows(); }

}  // namespace caffe2_lite
