#include "predictor/tensor_files/csv_rows.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "predictor/tensor_files/text.h"

namespace caffe2_lite {
namespace {

constexpr std::string_view kBlanks = " \t";
constexpr std::string_view kLineEnds = "\r\n";

std::string_view Trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

bool IsRemark(std::string_view line) { return line == "#" || line.starts_with("# "); }

class Splitter {
 public:
  Splitter(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  std::vector<CsvRow> Rows() {
    std::vector<CsvRow> rows;
    while (!rest_.empty()) {
      const std::string_view line = rest_.substr(0, rest_.find_first_of(kLineEnds));
      CsvRow row = {.line = line_, .cells = {}, .is_blank = IsBlank(line), .is_remark = IsRemark(Trimmed(line))};
      row.cells.push_back(Cell());
      while (SkipDelimiter()) row.cells.push_back(Cell());
      rest_.remove_prefix(rest_.starts_with(kLineEnds) ? 2 : std::min<size_t>(1, rest_.size()));
      ++line_;
      row.used = row.cells.rend() - std::ranges::find_if_not(row.cells.rbegin(), row.cells.rend(), &std::string::empty);
      rows.push_back(std::move(row));
    }
    while (!rows.empty() && rows.back().is_blank) rows.pop_back();
    return rows;
  }

 private:
  bool AtLineEnd() const { return rest_.empty() || rest_[0] == '\r' || rest_[0] == '\n'; }
  bool AtCellEnd() const { return AtLineEnd() || rest_[0] == delimiter_ || (delimiter_ == ' ' && rest_[0] == '\t'); }

  bool IsBlank(std::string_view line) const {
    return line.find_first_not_of(delimiter_ == '\t' ? " " : kBlanks) == std::string_view::npos;
  }

  void SkipBlanks() {
    while (!rest_.empty() && IsBlank(rest_.substr(0, 1))) rest_.remove_prefix(1);
  }

  // Returns whether another cell follows in this line.
  bool SkipDelimiter() {
    if (delimiter_ == ' ') SkipBlanks();
    if (AtLineEnd()) return false;
    if (delimiter_ != ' ') rest_.remove_prefix(1);
    return true;
  }

  std::string_view PlainPart() {
    const std::string_view start = rest_;
    while (!AtCellEnd()) rest_.remove_prefix(1);
    return Trimmed(start.substr(0, start.size() - rest_.size()));
  }

  // Stops before the delimiter or the end of the line.
  std::string Cell() {
    SkipBlanks();
    if (!rest_.starts_with('"')) return std::string(PlainPart());
    const std::string_view start = rest_;
    std::string quoted = QuotedPart();
    const int64_t line_ends = std::ranges::count(quoted, '\n');
    if (PlainPart().empty()) {
      line_ += line_ends;
      return quoted;
    }
    // Quotes that do not enclose the whole cell are part of it, and join no lines.
    if (quoted.find_first_of(kLineEnds) == std::string::npos)
      return std::string(Trimmed(start.substr(0, start.size() - rest_.size())));
    rest_ = start;
    return std::string(PlainPart());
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
    return text;
  }

  std::string_view rest_;
  char delimiter_;
  int64_t line_ = 1;
};

}  // namespace

char FindDelimiter(std::string_view text, char blanks) {
  size_t among_numbers = std::string_view::npos;  // Positions in kCsvDelimiters.
  size_t anywhere = std::string_view::npos;
  bool has_blanks = false;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(kLineEnds), text.size() - 1) + 1;
    const std::string_view whole = text.substr(0, text.find_first_of(kLineEnds));
    const std::string_view line = Trimmed(whole);
    text.remove_prefix(end);
    if (IsRemark(line)) continue;
    if (line.size() < whole.size() && whole.find('\t') != whole.npos) anywhere = kCsvDelimiters.find('\t');
    const size_t start = line.find_first_not_of("\t;|, \"+-.");
    const bool is_numbers = start != std::string_view::npos && line[start] >= '0' && line[start] <= '9';
    const size_t blank = line.find(' ');
    has_blanks |= blank != line.npos && IsNumberText(line.substr(0, blank));
    for (bool is_quoted = false; const char c : line) {
      is_quoted ^= c == '"';
      if (is_quoted) continue;
      anywhere = std::min(anywhere, kCsvDelimiters.find(c));
      if (is_numbers) among_numbers = std::min(among_numbers, kCsvDelimiters.find(c));
    }
  }
  if (among_numbers != std::string_view::npos) return kCsvDelimiters[among_numbers];
  if (has_blanks && blanks != kNoDelimiter) return blanks;
  return anywhere != std::string_view::npos ? kCsvDelimiters[anywhere] : kNoDelimiter;
}

std::vector<CsvRow> SplitRows(std::string_view text, char delimiter) { return Splitter(text, delimiter).Rows(); }

}  // namespace caffe2_lite
