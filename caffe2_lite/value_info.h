#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/dtype.h"

namespace caffe2_lite {

// One dimension of a declared shape: a fixed size, or a free one that may have a name such as "batch".
struct Dimension {
  std::optional<int64_t> size = {};
  std::string symbol = {};

  bool operator==(const Dimension&) const = default;
};

// The sizes of free dimensions, by name, such as "batch".
using DimensionSizes = std::map<std::string, int64_t>;

// What a model declares about one of its inputs or outputs.
struct ValueInfo {
  std::string name;
  Blob::Kind kind = Blob::Kind::kTensor;
  // The type and shape of the tensor, or of the tensors inside a sequence or a map.
  DType dtype = DType::kUndefined;                   // kUndefined when not declared.
  std::optional<std::vector<Dimension>> shape = {};  // Absent when the rank is not declared.
  bool is_optional = false;                          // An empty blob is a valid value.
  bool has_default = false;                          // An input that need not be fed.
  DType key_dtype = DType::kUndefined;               // Of a map, or of the maps inside a sequence.

  bool operator==(const ValueInfo&) const = default;
};

}  // namespace caffe2_lite
