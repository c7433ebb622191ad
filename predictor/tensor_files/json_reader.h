#pragma once

#include <string_view>
#include <vector>

#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite {

// Reads one or more JSON values in a row. Each is nested arrays, a single value, what EncodeJson writes, or an object
// from the names of blobs to any of those. NaN and the infinities need no quotes, as Python writes them.
std::vector<StoredBlob> DecodeJson(std::string_view text, const Wanted& wanted);

}  // namespace caffe2_lite
