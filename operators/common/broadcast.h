// One element-wise function of up to three inputs, with NumPy's broadcasting, for use inside other operators.
#pragma once

#include <vector>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/block_loop.h"
#include "operators/common/row.h"
#include "operators/common/strided_loop.h"

namespace caffe2_lite {

// A RowFn prepared for one set of shapes.
class Broadcast {
 public:
  using Inputs = decltype(Row::in);

  // Throws unless every input broadcasts to the output.
  Broadcast(const std::vector<TensorInfo>& inputs, const TensorInfo& output, RowFn compute);

  // `output` may be an input of the same type and size.
  void operator()(const Inputs& inputs, void* output, int threads) const;

 private:
  BlockLoop loop_;
};

}  // namespace caffe2_lite
