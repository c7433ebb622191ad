// Sequences, maps and optionals as ONNX's SequenceProto, MapProto and OptionalProto.
#pragma once

#include <string>
#include <string_view>

#include "caffe2_lite/value_info.h"
#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite {

// A message does not say which kind it is, so the declaration decides. Throws if the bytes are no such message.
StoredBlob DecodeBlobProto(std::string_view bytes, const ValueInfo& declared);

// An empty blob is always an OptionalProto. A tensor that is not optional is a TensorProto.
std::string EncodeBlobProto(const StoredBlob& stored, bool is_optional);

}  // namespace caffe2_lite
