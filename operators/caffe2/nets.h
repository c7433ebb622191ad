// Lowering whole nets: each of Caffe2's operators is replaced with native ones, and every name is kept.
#pragma once

#include <string>
#include <vector>

#include "caffe2_lite/error.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// Also declares the inputs that the init net fills with a dummy. Operators that cannot be lowered are listed in one
// error, or else in `problems`, and then stay as they are.
NetPair LowerCaffe2(NetPair nets, std::vector<Error>* problems = nullptr);

}  // namespace caffe2_lite
