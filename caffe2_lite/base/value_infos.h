// What follows from a model's declarations alone.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

// Whether the declaration is of a tensor, and gives its type and rank.
bool HasTypeAndRank(const ValueInfo& info);

// The shape of such a tensor. A free dimension that `sizes` does not name has the size `otherwise`.
Shape ShapeOf(const ValueInfo& info, const DimensionSizes& sizes, int64_t otherwise = 1);

// Adds the sizes that a blob gives to the named dimensions of its declaration, unless they have one.
void AddSizes(const ValueInfo& declared, const Blob& blob, DimensionSizes& sizes);

// Throws unless each is a dimension of some input.
void CheckNames(const DimensionSizes& sizes, std::span<const ValueInfo> inputs);

// The first of this name, or null.
const ValueInfo* FindIn(std::span<const ValueInfo> infos, std::string_view name);

// The names of those that have no default.
std::vector<std::string> RequiredNames(std::span<const ValueInfo> inputs);

// Says that a model with these inputs, outputs and blobs has none of this name. `use` completes "there is no blob to
// ...".
[[noreturn]] void FailOnUnknownBlob(std::string_view name, std::string_view use, std::span<const ValueInfo> inputs,
                                    std::span<const ValueInfo> outputs, const std::vector<std::string>& blobs);

}  // namespace caffe2_lite
