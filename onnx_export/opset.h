#pragma once

#include <cstdint>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite::onnx_export {

// The oldest version of ONNX's default domain that has all that the net needs, in the meaning of the native operators.
int64_t OpsetFor(const Net& net);

// The oldest that goes with that opset.
int64_t IrVersionFor(int64_t opset);

}  // namespace caffe2_lite::onnx_export
