// The conversions that Python and the command line make for their users. The C++ interface makes none.
#pragma once

#include "caffe2_lite/blob.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite {

// Gives a tensor, or the tensors of a sequence, the expected element type. float64 is rounded to float32. Otherwise
// each number must keep its value, and a float never becomes an integer. Throws if that cannot be done.
void ConvertFeed(const ValueInfo& expected, Blob& blob);

}  // namespace caffe2_lite
