// Reading the elements of a tensor of any type, for people and for comparisons.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// The element types that C++ has.
using PlainTypes = NumericTypes::With<bool, std::complex<float>, std::complex<double>, std::string>;

// Booleans count as whole numbers.
bool IsWholeNumber(DType dtype);
bool IsRealNumber(DType dtype);

// The same values in one of the PlainTypes: narrow floats as float32, and 4- and 2-bit integers as int8.
Tensor ToPlainType(const Tensor& tensor);

// After a conversion of real numbers, the flat index of the first whose value has changed, or that is no longer finite.
std::optional<int64_t> FindChange(const Tensor& before, const Tensor& after);
std::optional<int64_t> FindOverflow(const Tensor& before, const Tensor& after);

Shape CoordinatesOf(const Shape& shape, int64_t index);

// The element at a flat index: `0.25`, `true`, `"text"` or `1-2j`.
std::string ElementText(const Tensor& tensor, int64_t index);

// The elements in a row, without the middle ones if there are many: "[1, 2, 3, ..., 98, 99, 100]".
std::string Preview(const Tensor& tensor);

}  // namespace caffe2_lite
