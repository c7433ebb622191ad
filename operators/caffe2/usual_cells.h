// The step nets that Caffe2's own helpers wrote for one RNN, LSTM or GRU layer. They become a native RecurrentNetwork,
// and so get its kernels.
#pragma once

#include <string>
#include <vector>

#include "operators/caffe2/links.h"

namespace caffe2_lite::caffe2 {

// `initial` has each state as [1, N, D], and the step net must be valid. Returns a History for each state, in which a
// name is empty if the native operator cannot give it. All are, unless the step net is one of the usual ones.
std::vector<History> LowerUsualCell(Lowering& op, const Links& links, const std::vector<std::string>& initial);

}  // namespace caffe2_lite::caffe2
