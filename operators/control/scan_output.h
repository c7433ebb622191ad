#pragma once

#include <cstdint>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// Stacks one tensor from each iteration of a loop along a new first axis.
class ScanOutput {
 public:
  // Throws unless the tensor has the type and shape of the first.
  void Append(const Tensor& tensor);

  // There must have been an iteration.
  Tensor Finish() const { return CopyWithCapacity(count_); }

 private:
  // A tensor with room for `capacity` iterations, which begins with those so far.
  Tensor CopyWithCapacity(int64_t capacity) const;

  TensorInfo element_;
  int64_t count_ = 0;
  Tensor stack_;
};

}  // namespace caffe2_lite
