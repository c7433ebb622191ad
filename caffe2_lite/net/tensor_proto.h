// Between Tensor and Caffe2's TensorProto.
#pragma once

#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

DType FromProto(TensorProto::DataType type);
TensorProto::DataType ToProto(DType dtype);

Tensor FromProto(const TensorProto& proto, const ExternalReader& external);
TensorProto ToProto(const Tensor& tensor, const EncodeOptions& options);

}  // namespace caffe2_lite
