// Checks on axes and scalar inputs that many operators make.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// Maps each axis to [0, rank). Throws if one is out of range or named twice.
std::vector<int> NormalizeAxes(std::span<const int64_t> axes, int rank);

// The same, but no axes stand for all of them.
std::vector<int> NormalizeAxesOrAll(std::span<const int64_t> axes, int rank);

// For each of `rank` axes, whether it is listed.
std::vector<bool> AxisMask(std::span<const int> axes, int rank);

// Throws unless the shape has one element. Its rank is free, because exporters often write a scalar as [1].
void CheckScalar(std::string_view name, ShapeView shape);

// The value of an int32 or int64 scalar that the schema lists under ReadsValues.
int64_t ScalarInt(const PrepareContext& ctx, int input);

// The value of a scalar input of a DynamicOperator, which must be a tensor of T.
template <class T>
T ScalarOf(std::string_view name, const Blob& blob) {
  const Tensor& tensor = blob.tensor();
  C2L_CHECK(tensor.dtype() == DTypeOf<T>(), name, " is ", tensor.dtype(), " but must be ", DTypeOf<T>());
  CheckScalar(name, tensor.shape());
  return *tensor.data<T>();
}

}  // namespace caffe2_lite
