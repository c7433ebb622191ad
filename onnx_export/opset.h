#pragma once

#include <cstdint>

#include "caffe2_lite/execution/fact_analysis.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite::onnx_export {

// Adds the net to `facts`, and returns the oldest opset that can express it, from 21 on.
int64_t Analyse(const Net& net, FactAnalysis& facts);

// The oldest that goes with that opset.
int64_t IrVersionFor(int64_t opset);

}  // namespace caffe2_lite::onnx_export
