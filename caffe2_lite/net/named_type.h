// The element types that an operator's arguments name, as far as that shows without knowing the operator.
#pragma once

#include <cstdint>
#include <variant>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

// The number of a tensor's type, or that of an argument such as `to` or `dtype`, unchecked. 0 for any other argument.
inline int64_t NamedTypeNumber(const Args::Entry& argument) {
  const auto& [name, value] = argument;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return static_cast<int64_t>(tensor->dtype());
  const auto* const number = std::get_if<int64_t>(&value);
  return number != nullptr && (name == "to" || name.ends_with("dtype")) ? *number : 0;
}

inline bool NamesHalfType(const Args::Entry& argument) {
  const int64_t number = NamedTypeNumber(argument);
  return number == static_cast<int64_t>(DType::kFloat16) || number == static_cast<int64_t>(DType::kBFloat16);
}

}  // namespace caffe2_lite
