#include "predictor/tensor_files/csv.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/types.h"
#include "operators/common/type_argument.h"
#include "predictor/tensor_files/csv_layout.h"
#include "predictor/tensor_files/text.h"

namespace caffe2_lite {
namespace {

using Rows = std::vector<CsvRow>;

// Some columns of some rows.
class Block {
 public:
  Block(std::span<const CsvRow> rows, size_t first, size_t columns) : rows_(rows), first_(first), columns_(columns) {
    cells_.reserve(rows.size() * columns);
    for (const CsvRow& row : rows) {
      for (size_t i = first; i < first + columns; ++i) cells_.push_back(row.cells[i]);
    }
  }

  Tensor Parse(char delimiter, const ValueInfo& expected) {
    if (expected.dtype != DType::kString) ReplaceDecimalCommas(delimiter);
    if (expected.dtype == DType::kUndefined || kRealTypes.Contains(expected.dtype))
      std::ranges::replace(cells_, std::string(), "nan");
    const auto cell_at = [&](int64_t i) { return Cell(cells_[i]); };
    return ReadCells(std::ssize(cells_), cell_at, expected.dtype, [&](int64_t i) { return Locate(i); })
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

// The line that names most of the inputs, with the delimiter under which it does.
struct Header {
  char delimiter = kNoDelimiter;
  Rows rows = {};
  size_t position = 0;
  int64_t names = 0;
};

Header FindHeader(std::string_view text, std::span<const ValueInfo> expected) {
  Header best;
  for (const char delimiter : kCsvDelimiters) {
    Header header = {delimiter, SplitRows(text, delimiter)};
    // Among strings a name may be data, so there only the first line can be a header.
    const bool is_first = expected.size() == 1 && expected[0].dtype == DType::kString;
    for (size_t i = 0; i < header.rows.size() && (i == 0 || !is_first) && header.names < std::ssize(expected); ++i) {
      const int64_t names = std::ranges::count_if(
          expected, [&](const ValueInfo& info) { return std::ranges::count(header.rows[i].cells, info.name) > 0; });
      if (names <= header.names) continue;
      header.names = names;
      header.position = i;
    }
    if (header.names > best.names) best = std::move(header);
    if (best.names == std::ssize(expected)) break;
  }
  return best;
}

std::vector<StoredBlob> ReadColumns(Header header, std::span<const ValueInfo> expected) {
  const CsvRow names = header.rows[header.position];
  for (const ValueInfo& info : expected) {
    const int64_t count = std::ranges::count(names.cells, info.name);
    C2L_CHECK(count == 1, "the header in line ", names.line, " has ", count == 0 ? "no" : "more than one", " column ",
              Quoted(info.name), ", which is an input of the model");
  }
  const bool has_only_strings = std::ranges::count(expected, DType::kString, &ValueInfo::dtype) == std::ssize(expected);
  const CsvBlock table = FindRowsBelow(std::move(header.rows), header.position, has_only_strings);
  std::vector<StoredBlob> blobs;
  for (const ValueInfo& info : expected) {
    const size_t column = std::ranges::find(names.cells, info.name) - names.cells.begin();
    blobs.push_back({info.name, Block(table.rows, column, 1).Parse(header.delimiter, info)});
  }
  return blobs;
}

}  // namespace

Tensor DecodeCsv(std::string_view text, const ValueInfo& expected) {
  if (IsOneColumn(expected) && !expected.name.empty()) {
    if (Header header = FindHeader(text, {&expected, 1}); header.names > 0)
      return ReadColumns(std::move(header), {&expected, 1})[0].blob.tensor();
  }
  // Where one column of strings is wanted, a line is a string.
  const bool is_strings = expected.dtype == DType::kString;
  const bool is_lines = is_strings && (!expected.shape || IsOneColumn(expected));
  const char delimiter = is_lines ? kNoDelimiter : FindDelimiter(text, is_strings ? kNoDelimiter : ' ');
  const CsvBlock table = (is_strings ? FindStrings : FindNumbers)(SplitRows(text, delimiter), expected);
  return Block(table.rows, table.first, table.columns).Parse(delimiter, expected);
}

std::vector<StoredBlob> DecodeCsvColumns(std::string_view text, std::span<const ValueInfo> expected) {
  Header header = FindHeader(text, expected);
  if (header.names > 0) return ReadColumns(std::move(header), expected);
  std::vector<std::string> names;
  for (const ValueInfo& info : expected) names.push_back(Quoted(info.name));
  Fail("it does not name an input, so give it a header or write NAME=FILE; the model needs ", Join(names, ", "));
}

}  // namespace caffe2_lite
