// Between Tensor and ONNX's TensorProto.
#pragma once

#include <cstddef>
#include <string>

#include "caffe2_lite/memory/byte_range.h"
#include "caffe2_lite/tensor.h"

namespace onnx {
class TensorProto;
}

namespace caffe2_lite {

// A tensor whose elements are in the message, in any of its fields. Throws if they are external or do not fit the
// shape.
Tensor FromOnnx(const onnx::TensorProto& proto);

// The same with `raw_data` standing in for the message's own. The tensor shares those bytes if it can.
Tensor FromOnnx(const onnx::TensorProto& proto, const ByteRange& raw_data);

// Throws unless `size` is the length that the message's raw_data must have, which RawDataSize gives.
void CheckRawDataSize(const onnx::TensorProto& proto, size_t size);
size_t RawDataSize(const onnx::TensorProto& proto);

// The elements as raw_data holds them, with the 4- and 2-bit types packed. Throws for strings.
SharedBytes ToRawData(const Tensor& tensor);

onnx::TensorProto ToOnnx(const Tensor& tensor, const std::string& name = "");

}  // namespace caffe2_lite
