// How values and their declarations read in messages.
#pragma once

#include <string>
#include <string_view>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

std::string_view KindName(Blob::Kind kind);

// "float32[2,3]", "a sequence of 4", "a map of 2" or "empty".
std::string Describe(const Blob& blob);

// "float32[batch,3,?]", "int64[...]" for an unknown rank, "optional sequence of float32[2]".
std::string Describe(const ValueInfo& info);

}  // namespace caffe2_lite
