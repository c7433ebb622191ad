// Arguments that name an element type.
#pragma once

#include <optional>
#include <string_view>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/net/args.h"

namespace caffe2_lite {

// The floats, and all the numbers, that operators do arithmetic on.
constexpr TypeSet kRealTypes = FloatTypes::kSet | kHalfTypes;
constexpr TypeSet kNumberTypes = NumericTypes::kSet | kHalfTypes;

// Nothing if the argument is absent. Throws unless the type is among `allowed`.
inline std::optional<DType> TypeArgument(const Args& args, std::string_view name, TypeSet allowed) {
  if (!args.Has(name)) return {};
  const DType dtype = DTypeFromNumber(args.Int(name));
  C2L_CHECK(allowed.Contains(dtype), name, " is ", dtype, " but must be ", allowed.ToString());
  return dtype;
}

}  // namespace caffe2_lite
