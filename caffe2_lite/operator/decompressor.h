#pragma once

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// An operator whose input is a smaller form of its result. On constants it is folded only after the first stage of
// rewrites, which so get the chance to compute on that form.
class Decompressor : public Operator {};

inline bool IsDecompressor(const OperatorBase& op) { return dynamic_cast<const Decompressor*>(&op) != nullptr; }

}  // namespace caffe2_lite
