// Values as text gives them: with no element type, and often with no more shape than rows and columns.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

// A file's text without its byte order mark, which may also say that it is UTF-16. Nothing if it is no text.
// The result lies in `bytes`, or in `converted` if they are UTF-16.
std::optional<std::string_view> AsText(std::string_view bytes, std::string& converted);

// A decimal number, an infinity, a NaN, or true or false, in any case.
bool IsNumberText(std::string_view text);

// One value of a file: its text, or the number that a parser has made of it.
using Cell = std::variant<std::string_view, int64_t, uint64_t, double>;

// A flat tensor of `count` cells, which must be text if the type is string. Floats are rounded, and whole numbers must
// fit. With kUndefined the type is float32. `locate` says where a cell stands.
Tensor ReadCells(int64_t count, FunctionRef<Cell(int64_t)> cell_at, DType dtype,
                 FunctionRef<std::string(int64_t)> locate);

// The shape in which a table is that input. The columns are its last axes and the rows its first, so a table is never
// read across its own grain. Throws if there is no such shape, or more than one.
Shape FitTable(int64_t rows, int64_t columns, const ValueInfo& expected);

}  // namespace caffe2_lite
