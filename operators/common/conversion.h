#pragma once

#include "operators/common/row.h"
#include "operators/common/small_float.h"

namespace caffe2_lite {

// What a Converter does, as a step of a Formula. Throws if there is no such conversion. Between the common types the
// tuned function is a single vector loop, which gives the same bits.
ElementFunction Conversion(DType from, DType to, bool tuned, Float8Rounding rounding = {});

}  // namespace caffe2_lite
