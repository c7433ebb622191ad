// Editing a serialised ModelProto without parsing it. Protobuf would copy every weight, and stops at 2 GB.
#pragma once

#include <string>
#include <string_view>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/memory/byte_range.h"

namespace caffe2_lite {

// Where some bytes lie in the model.
struct Extent {
  size_t offset = 0;
  size_t size = 0;
};

// A copy of `model` with each TensorProto replaced by what `replace` gives for it: initializers and attributes, in
// subgraphs and functions too. Throws if the bytes are no protobuf message, or if subgraphs nest too deep.
std::string ReplaceTensors(std::string_view model, FunctionRef<std::string(std::string_view)> replace);

// The same for the raw_data of those tensors, which it does not read.
std::string ReplaceRawData(const ByteRange& model, FunctionRef<std::string(Extent)> replace);

}  // namespace caffe2_lite
