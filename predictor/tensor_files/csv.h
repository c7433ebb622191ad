// Tables as spreadsheets, pandas and numpy.savetxt write them. docs/tensors.md has the rules.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite {

// The whole table as one tensor or, if one column is expected and the header names it, that column.
// Errors name the line.
Tensor DecodeCsv(std::string_view text, const ValueInfo& expected);

// A tensor for each of `expected`, from the column that has its name. Throws unless a header names them all.
std::vector<StoredBlob> DecodeCsvColumns(std::string_view text, std::span<const ValueInfo> expected);

}  // namespace caffe2_lite
