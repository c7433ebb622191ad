#pragma once

#include <memory>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// Wraps an Operator so that it sees float16 and bfloat16 inputs as float32. See Schema::WidensHalves.
std::unique_ptr<OperatorBase> WidenHalves(std::unique_ptr<OperatorBase> op, int narrowed_outputs);

// A constant in float32. It is a deferred tensor, so packing it makes no whole copy.
Tensor WidenedConstant(ConstantCache& cache, const Tensor& halves);

// What a WidenedConstant, perhaps reshaped since, is made from. Null for any other tensor.
const Tensor* HalvesOf(const Tensor& tensor);

// A constant of float32 as a deferred tensor of halves. Widening that gives the same floats back, unrounded.
Tensor NarrowedConstant(const Tensor& floats, DType dtype);

// What a NarrowedConstant, perhaps reshaped since, is made from. Null for any other tensor.
const Tensor* UnroundedOf(const Tensor& tensor);

// The operator that a wrapper from WidenHalves holds, or else `op` itself.
const OperatorBase* WithoutWidening(const OperatorBase* op);

}  // namespace caffe2_lite
