// Declarations as people write them, for nets that have none.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

// "NAME:TYPE[SIZE,...]", where a size may be a name or "?". Anything else is a name alone.
ValueInfo ParseDeclaration(std::string_view text);

// The type and the rank of a tensor.
ValueInfo DeclarationLike(const std::string& name, const Blob& example);

// What lies beside the nets in a model's folder: the value_info.json of Caffe2's model zoo, or else the named tensors
// of a test_data_set_0.
std::vector<ValueInfo> DeclarationsBeside(const std::filesystem::path& model);

}  // namespace caffe2_lite
