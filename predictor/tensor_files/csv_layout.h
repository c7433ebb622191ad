// Where the values of a table lie among its titles, its header and its empty margins.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "caffe2_lite/value_info.h"
#include "predictor/tensor_files/csv_rows.h"

namespace caffe2_lite {

// Some columns of some rows. Every row has them all.
struct CsvBlock {
  std::vector<CsvRow> rows;
  size_t first;
  size_t columns;
};

// These throw rather than leave out a line that may be a row of values.
CsvBlock FindNumbers(std::vector<CsvRow> rows, const ValueInfo& expected);
CsvBlock FindStrings(std::vector<CsvRow> rows, const ValueInfo& expected);
// All the columns of the header at this position.
CsvBlock FindRowsBelow(std::vector<CsvRow> rows, size_t position, bool has_only_strings);

bool HasDecimalComma(const std::string& cell);

}  // namespace caffe2_lite
