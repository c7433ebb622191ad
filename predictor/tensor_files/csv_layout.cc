#include "predictor/tensor_files/csv_layout.h"

#include <re2/re2.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "predictor/tensor_files/text.h"

namespace caffe2_lite {
namespace {

using Rows = std::vector<CsvRow>;

bool IsNumber(const std::string& cell) { return IsNumberText(cell) || HasDecimalComma(cell); }

bool IsNumberOrMissing(const std::string& cell) {
  static const RE2* const missing = new RE2(R"((?i)na|n/a|null|none|[-?]+|#[\w/]+[!?]|#n/a)");
  return IsNumber(cell) || RE2::FullMatch(cell, *missing);
}

// A mistyped or missing value, which must not be passed over as a title.
bool IsMeantAsValue(const std::string& cell) {
  static const RE2* const mistyped = new RE2(R"((?i)([-+$(<>~#]|€|−|≤|≥)*\.?\d\S*|\w\.\d+|[０-９]\S*)");
  return IsNumberOrMissing(cell) || RE2::FullMatch(cell, *mistyped);
}

bool BeginsWithValue(const CsvRow& row) {
  return row.used > 0 && IsMeantAsValue(*std::ranges::find_if_not(row.cells, &std::string::empty));
}

// As numpy.savetxt writes its header, and Excel the delimiter.
bool IsComment(const CsvRow& row) {
  const std::string& first = row.cells[0];
  if (row.is_remark || first.starts_with("sep=")) return true;
  return first.starts_with('#') && !IsMeantAsValue(first) && std::ranges::none_of(row.cells, IsNumber);
}

// 0, 1, 2, ..., which is what pandas calls columns and rows that have no names.
template <class Range, class Projection = std::identity>
bool CountsFromZero(const Range& range, Projection cell = {}) {
  int64_t number = 0;
  return std::ranges::all_of(range, [&](const auto& item) { return cell(item) == std::to_string(number++); });
}

// Whether the input's last axes are declared to hold so many values.
bool TakesColumns(const ValueInfo& expected, size_t columns) {
  size_t rest = columns;
  for (size_t axis = expected.shape ? expected.shape->size() : 0; axis-- > 0;) {
    const auto size = static_cast<size_t>((*expected.shape)[axis].size.value_or(0));
    if (size == 0 || rest % size != 0) return false;
    rest /= size;
    if (rest == 1) return true;
  }
  return false;
}

bool TakesAnyColumns(const ValueInfo& expected, size_t rows) {
  if (!expected.shape) return true;
  return !expected.shape->empty() && !expected.shape->back().size && (expected.shape->size() > 1 || rows == 1);
}

size_t MostCells(const Rows& rows) {
  return std::ranges::max_element(rows, {}, [](const CsvRow& row) { return row.cells.size(); })->cells.size();
}

size_t MostUsed(const Rows& rows) { return std::ranges::max_element(rows, {}, &CsvRow::used)->used; }

// With one column an empty line is a row whose value is missing. With more, such a row has its delimiters.
void DropBlankLines(Rows& rows, bool has_one_column) {
  if (!has_one_column) std::erase_if(rows, [](const CsvRow& row) { return row.is_blank; });
  C2L_CHECK(!rows.empty(), "it holds no values");
}

void CheckLengths(const Rows& rows, size_t needed, const std::optional<CsvRow>& header) {
  const auto is_short = [&](const CsvRow& row) { return row.cells.size() < needed; };
  const auto short_row = std::ranges::find_if(rows, is_short);
  if (short_row == rows.end()) return;
  const auto whole = std::ranges::find_if_not(rows, is_short);
  Fail("line ", short_row->line, " ends at column ", short_row->cells.size(), " but line ",
       whole != rows.end() ? whole->line : header->line, " at column ", needed,
       short_row->cells[0].starts_with('#') ? "; a comment must stand above the table" : "");
}

// The lines above the numbers.
class Labels {
 public:
  Labels(const Rows& rows, const ValueInfo& expected) : rows_(rows), expected_(expected), widest_(&rows.back()) {
    for (const CsvRow& row : rows) {
      if ((row.used > widest_->used || !BeginsWithValue(*widest_)) && BeginsWithValue(row)) widest_ = &row;
    }
    has_one_column_ = widest_->cells.size() == 1;
    // The last line is data, whatever it holds.
    for (size_t i = 0; i + 1 < rows.size() && !header_; ++i) {
      const CsvRow& row = rows[i];
      if (row.is_blank || (row.used == 0 && !has_one_column_)) continue;
      if (IsComment(row)) {
        count_ = i + 1;
        continue;
      }
      const bool names_numbers = NamesColumnsByNumber(i);
      if (!names_numbers && !IsText(row)) break;
      count_ = i + 1;
      (names_numbers || IsHeader(row) ? header_ : title_) = row;
    }
    if (!header_ && title_) CheckTitle(*title_);
    if (header_ && has_one_column_) CheckOnlyHeader();
  }

  size_t count() const { return count_; }
  const std::optional<CsvRow>& header() const { return header_; }

 private:
  // One with a value in it must not be as wide as the data.
  bool IsText(const CsvRow& row) const {
    return row.used > 0 && !BeginsWithValue(row) &&
           (row.used != widest_->used || std::ranges::none_of(row.cells, IsNumberOrMissing));
  }

  // It may also be a row whose first value is missing.
  bool NamesColumnsByNumber(size_t position) const {
    const CsvRow& row = rows_[position];
    if (row.used < 2 || !row.cells[0].empty() || rows_.back().cells[0].empty()) return false;
    if (!CountsFromZero(std::span(row.cells).first(row.used).subspan(1)) || TakesColumns(expected_, row.used))
      return false;
    const auto below = std::span(rows_).subspan(position + 1);
    return !TakesAnyColumns(expected_, below.size()) ||
           CountsFromZero(below, [](const CsvRow& other) { return other.cells[0]; });
  }

  bool IsHeader(const CsvRow& row) const {
    if (has_one_column_) return row.used == 1;
    return row.used > 1 && row.used >= widest_->used && row.used <= widest_->cells.size() &&
           std::ranges::none_of(row.cells, IsNumberOrMissing);
  }

  // In one column nothing tells a title and a header from a header and a bad value.
  void CheckOnlyHeader() const {
    const auto below = std::span(rows_).subspan(count_);
    const auto next = std::ranges::find_if(below, [](const CsvRow& row) { return row.used > 0; });
    C2L_CHECK(next == below.end() || !IsText(*next), "line ", next->line, ", column 1: ", Quoted(next->cells[0]),
              " is not a number; if it is the header, remove the lines above it");
  }

  // The last label of a table that has no header.
  void CheckTitle(const CsvRow& title) const {
    C2L_CHECK(title.used < 2, "the header in line ", title.line, " ends at column ", title.used, " but line ",
              widest_->line, " at column ", widest_->used);
    const CsvRow& next = *std::ranges::find(std::span(rows_).subspan(count_), false, &CsvRow::is_blank);
    C2L_CHECK(next.used > 0, "line ", next.line,
              " may be a gap below the title or a row of missing values; remove it, or write nan in it");
  }

  const Rows& rows_;
  const ValueInfo& expected_;
  const CsvRow* widest_;  // Among the rows of values.
  bool has_one_column_ = false;
  size_t count_ = 0;
  std::optional<CsvRow> title_;
  std::optional<CsvRow> header_;
};

void CheckNoUnnamedHeader(const Rows& rows) {
  const auto has_fractions = [](const CsvRow& row) {
    return row.used > 0 && std::ranges::all_of(row.cells, [](const std::string& cell) {
             return cell.empty() || cell.find_first_of(".,e") != cell.npos;
           });
  };
  C2L_CHECK(rows.size() < 2 || rows[0].used < 2 || !CountsFromZero(std::span(rows[0].cells).first(rows[0].used)) ||
                !std::all_of(rows.begin() + 1, rows.end(), has_fractions),
            "line ", rows[0].line, " may be data or the numbers of the columns; remove it, or begin it with 0.0");
}

}  // namespace

bool HasDecimalComma(const std::string& cell) {
  static const RE2* const number = new RE2(R"([+-]?\d*,\d+([eE][+-]?\d+)?)");
  return cell.find(',') != std::string::npos && RE2::FullMatch(cell, *number);
}

CsvBlock FindNumbers(Rows rows, const ValueInfo& expected) {
  C2L_CHECK(!rows.empty(), "it holds no values");
  const Labels labels(rows, expected);
  const std::optional<CsvRow>& header = labels.header();
  rows.erase(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(labels.count()));
  const size_t cells = MostCells(rows);
  DropBlankLines(rows, cells == 1 && (!header || header->used == 1));
  if (!header) CheckNoUnnamedHeader(rows);

  // A column that is empty throughout is a margin, unless the header names it or the input needs it.
  const bool needs_all = !header && TakesColumns(expected, cells);
  const size_t end = needs_all ? cells : std::max(MostUsed(rows), header ? header->used : 1);
  CheckLengths(rows, end, header);
  size_t first = 0;
  const auto is_empty = [&](const CsvRow& row) { return row.cells[first].empty(); };
  const auto is_unnamed = [&] { return first + 1 < end && (!header || header->cells[first].empty()); };
  while (!needs_all && is_unnamed() && std::ranges::all_of(rows, is_empty)) ++first;
  C2L_CHECK(header || end - first == cells || !TakesAnyColumns(expected, rows.size()), "column ", first > 0 ? 1 : cells,
            " is empty in every line, and may or may not belong to the table; remove it, or write nan in it");
  if (header && is_unnamed()) ++first;  // pandas' index.
  return {std::move(rows), first, end - first};
}

// Nothing tells a header from strings, unless it has the input's name.
CsvBlock FindStrings(Rows rows, const ValueInfo& expected) {
  if (!rows.empty() && rows[0].used == 1 && rows[0].cells[0] == expected.name) rows.erase(rows.begin());
  C2L_CHECK(!rows.empty(), "it holds no values");
  const size_t cells = MostCells(rows);
  DropBlankLines(rows, cells == 1);
  const size_t used = MostUsed(rows);
  const size_t columns = !TakesColumns(expected, cells) && used > 0 && TakesColumns(expected, used) ? used : cells;
  CheckLengths(rows, columns, {});
  return {std::move(rows), 0, columns};
}

CsvBlock FindRowsBelow(Rows rows, size_t position, bool has_only_strings) {
  const CsvRow header = rows[position];
  for (const CsvRow& row : std::span(rows).first(position)) {
    const bool has_values = row.used == header.used ? has_only_strings || std::ranges::any_of(row.cells, IsNumber)
                                                    : row.cells.size() == header.cells.size() && IsNumber(row.cells[0]);
    C2L_CHECK(IsComment(row) || !has_values, "line ", row.line,
              " may be a row of values, but stands above the header in line ", header.line);
  }
  rows.erase(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(position) + 1);
  DropBlankLines(rows, header.cells.size() == 1);
  for (const CsvRow& row : rows) {
    C2L_CHECK(row.used <= header.used, "line ", row.line, " ends at column ", row.used, " but the header at column ",
              header.used);
  }
  CheckLengths(rows, header.used, header);
  return {std::move(rows), 0, header.used};
}

}  // namespace caffe2_lite
