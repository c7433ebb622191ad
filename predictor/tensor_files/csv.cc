#include "predictor/tensor_files/csv.h"

#include <re2/re2.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "predictor/tensor_files/csv_rows.h"
#include "predictor/tensor_files/text.h"

namespace caffe2_lite {
namespace {

using Rows = std::vector<CsvRow>;

bool HasDecimalComma(const std::string& cell) {
  static const RE2* const number = new RE2(R"([+-]?\d*,\d+([eE][+-]?\d+)?)");
  return cell.find(',') != std::string::npos && RE2::FullMatch(cell, *number);
}

bool IsNumber(const std::string& cell) { return IsNumberText(cell) || HasDecimalComma(cell); }

// A mistyped or missing value, which must not be passed over as a title.
bool IsMeantAsValue(const std::string& cell) {
  static const RE2* const value =
      new RE2(R"((?i)([-+$(<>~]|€|−|≤|≥)*\.?\d\S*|\w\.\d+|[０-９]\S*|na|n/a|null|none|[-?]+|#[\w/]+[!?]|#n/a)");
  return IsNumberText(cell) || RE2::FullMatch(cell, *value);
}

bool IsComment(const CsvRow& row) { return row.cells[0].starts_with('#') && !IsMeantAsValue(row.cells[0]); }

// 0, 1, 2, ..., which is what pandas calls columns that have no names.
bool AreColumnNumbers(std::span<const std::string> cells) {
  int64_t number = 0;
  return std::ranges::all_of(cells, [&](const std::string& cell) { return cell == std::to_string(number++); });
}

// A title or a header. One with a number in it must not be as wide as the data.
bool IsLabel(const CsvRow& row, const CsvRow& last) {
  if (std::ranges::all_of(row.cells, &std::string::empty)) return false;
  if (row.cells[0].empty() && !last.cells[0].empty() && AreColumnNumbers(std::span(row.cells).subspan(1))) return true;
  return !IsMeantAsValue(*std::ranges::find_if_not(row.cells, &std::string::empty)) &&
         (row.cells.size() != last.cells.size() || std::ranges::none_of(row.cells, IsNumber));
}

void CheckNoUnnamedHeader(const Rows& rows) {
  const auto has_fractions = [](const CsvRow& row) {
    return std::ranges::all_of(row.cells,
                               [](const std::string& cell) { return cell.find_first_of(".,e") != cell.npos; });
  };
  C2L_CHECK(rows.size() < 2 || rows[0].cells.size() < 2 || !AreColumnNumbers(rows[0].cells) ||
                !std::all_of(rows.begin() + 1, rows.end(), has_fractions),
            "line ", rows[0].line, " may be data or the numbers of the columns; remove it, or begin it with 0.0");
}

// Leaves the rows of numbers. Returns how many columns before those hold no data: empty ones, and then an index, which
// has no name in the header.
size_t DropLabels(Rows& rows) {
  std::erase_if(rows, IsComment);
  C2L_CHECK(!rows.empty(), "it holds no values");
  // After a header of several columns all is data.
  auto data = rows.begin();
  for (bool has_header = false; !has_header && data + 1 < rows.end() && IsLabel(*data, rows.back()); ++data) {
    has_header = data->cells.size() > 1 && data->cells.size() == rows.back().cells.size();
  }
  const std::vector<std::string> header = data != rows.begin() ? data[-1].cells : std::vector<std::string>();
  C2L_CHECK(header.size() < 2 || header.size() == rows.back().cells.size(), "the header in line ", data[-1].line,
            " ends at column ", header.size(), " but line ", rows.back().line, " at column ", rows.back().cells.size());
  rows.erase(rows.begin(), data);
  if (header.empty()) CheckNoUnnamedHeader(rows);

  size_t skipped = 0;
  const auto is_blank = [&](const CsvRow& row) { return skipped + 1 < row.cells.size() && row.cells[skipped].empty(); };
  while ((header.size() < 2 || header[skipped].empty()) && std::ranges::all_of(rows, is_blank)) ++skipped;
  const bool has_index = header.size() == rows[0].cells.size() && skipped < header.size() && header[skipped].empty();
  return has_index ? skipped + 1 : skipped;
}

// Some columns of some rows.
class Block {
 public:
  Block(std::span<const CsvRow> rows, size_t first, size_t columns) : rows_(rows), first_(first), columns_(columns) {
    cells_.reserve(rows.size() * columns);
    for (const CsvRow& row : rows) {
      for (size_t i = first; i < first + columns; ++i) cells_.push_back(i < row.cells.size() ? row.cells[i] : "");
    }
  }

  Tensor Parse(char delimiter, const ValueInfo& expected) {
    if (expected.dtype != DType::kString) ReplaceDecimalCommas(delimiter);
    return ParseCells(cells_, expected.dtype, [&](int64_t i) { return Locate(i); })
        .Reshaped(FitTable(std::ssize(rows_), static_cast<int64_t>(columns_), expected));
  }

 private:
  std::string Locate(int64_t i) const {
    return StrCat("line ", rows_[i / columns_].line, ", column ", first_ + i % columns_ + 1);
  }

  // Semicolons go with decimal commas. Elsewhere some number must show that its comma does not mark thousands.
  void ReplaceDecimalCommas(char delimiter) {
    static const RE2* const thousands = new RE2(R"([+-]?[1-9]\d?\d?,\d\d\d)");
    const auto comma = std::ranges::find_if(cells_, HasDecimalComma);
    if (comma == cells_.end()) return;
    const auto describe = [&](auto cell) { return StrCat(Locate(cell - cells_.begin()), ": ", Quoted(*cell)); };
    const auto point =
        std::ranges::find_if(cells_, [](const std::string& cell) { return cell.find('.') != cell.npos; });
    C2L_CHECK(point == cells_.end(), describe(comma), " has a comma but ", describe(point),
              " has a point; use one decimal mark, and none for thousands");
    const auto is_clear = [](const std::string& cell) {
      return HasDecimalComma(cell) && !RE2::FullMatch(cell, *thousands);
    };
    C2L_CHECK(delimiter == ';' || std::ranges::any_of(cells_, is_clear), describe(comma),
              " may have a decimal comma or one for thousands; write a point or nothing in its place");
    for (std::string& cell : cells_) {
      if (HasDecimalComma(cell)) std::ranges::replace(cell, ',', '.');
    }
  }

  std::span<const CsvRow> rows_;
  size_t first_;
  size_t columns_;
  std::vector<std::string> cells_;
};

bool IsOneColumn(const ValueInfo& info) {
  return info.shape && (info.shape->size() < 2 || info.shape->back().size == 1);
}

// Nothing tells a header from strings, unless it has the input's name. Where one column is wanted, a line is a string.
Tensor DecodeStrings(std::string_view text, const ValueInfo& expected) {
  Rows rows =
      SplitRows(text, expected.shape && !IsOneColumn(expected) ? FindDelimiter(text, kNoDelimiter) : kNoDelimiter);
  if (!rows.empty() && rows[0].cells == std::vector{expected.name}) rows.erase(rows.begin());
  C2L_CHECK(!rows.empty(), "it holds no values");
  size_t columns = 0;
  for (const CsvRow& row : rows) columns = std::max(columns, row.cells.size());
  return Block(rows, 0, columns).Parse(kNoDelimiter, expected);
}

}  // namespace

Tensor DecodeCsv(std::string_view text, const ValueInfo& expected) {
  if (IsOneColumn(expected) && !expected.name.empty()) {
    if (const std::vector<StoredBlob> named = DecodeCsvColumns(text, {&expected, 1}); !named.empty())
      return named[0].blob.tensor();
  }
  if (expected.dtype == DType::kString) return DecodeStrings(text, expected);
  const char delimiter = FindDelimiter(text, ' ');
  Rows rows = SplitRows(text, delimiter);
  const size_t first = DropLabels(rows);
  const size_t width = rows[0].cells.size();
  for (const CsvRow& row : rows) {
    C2L_CHECK(row.cells.size() == width, "line ", row.line, " ends at column ", row.cells.size(), " but line ",
              rows[0].line, " at column ", width);
  }
  return Block(rows, first, width - first).Parse(delimiter, expected);
}

std::vector<StoredBlob> DecodeCsvColumns(std::string_view text, std::span<const ValueInfo> expected) {
  for (const char delimiter : kCsvDelimiters) {
    const Rows rows = SplitRows(text, delimiter);
    // Among strings a name may be data, so there only the first line can be a header.
    const auto end =
        expected.size() == 1 && expected[0].dtype == DType::kString && !rows.empty() ? rows.begin() + 1 : rows.end();
    const auto header = std::find_if(rows.begin(), end, [&](const CsvRow& row) {
      return std::ranges::all_of(expected,
                                 [&](const ValueInfo& info) { return std::ranges::count(row.cells, info.name) == 1; });
    });
    if (header == end) continue;
    const std::span<const CsvRow> data(header + 1, rows.end());
    C2L_CHECK(!data.empty(), "it holds no values");
    for (const CsvRow& row : data) {
      C2L_CHECK(row.cells.size() <= header->cells.size(), "line ", row.line, " ends at column ", row.cells.size(),
                " but the header at column ", header->cells.size());
    }
    std::vector<StoredBlob> blobs;
    for (const ValueInfo& info : expected) {
      const size_t column = std::ranges::find(header->cells, info.name) - header->cells.begin();
      blobs.push_back({info.name, Block(data, column, 1).Parse(delimiter, info)});
    }
    return blobs;
  }
  return {};
}

}  // namespace caffe2_lite
