// What the rewrites of quantised graphs ask of them.
#pragma once

#include <cmath>
#include <optional>

#include "caffe2_lite/graph/graph.h"
#include "operators/quantized/quantization_args.h"
#include "operators/quantized/quantizer.h"

namespace caffe2_lite {

// Whether `value` is a constant of one of these types, with one element or, as a vector, with `channels`.
inline bool IsParameter(const Value& value, TypeSet types, int64_t channels = 1) {
  const Tensor* tensor = value.tensor();
  return tensor != nullptr && types.Contains(value.dtype) &&
         (tensor->size() == 1 || tensor->shape() == Shape{channels});
}

// What a constant scale and zero point amount to, if they are those of a whole tensor of bytes. Without a zero point
// the bytes are of type `dtype`. The scale must be positive, so that quantising keeps the order of numbers.
inline std::optional<Quantization> PerTensor(const Value& scale, const Value* zero_point, DType dtype) {
  if (zero_point != nullptr) dtype = zero_point->dtype;
  if (!IsParameter(scale, {DType::kFloat32}) || !kByteTypes.Contains(dtype)) return {};
  if (zero_point != nullptr && !IsParameter(*zero_point, kByteTypes)) return {};
  const float step = *scale.tensor()->data<float>();
  if (!std::isnormal(step) || step < 0) return {};
  const bool is_signed = dtype == DType::kInt8;
  if (zero_point == nullptr) return Quantization{step, 0, is_signed};
  const Tensor& zero = *zero_point->tensor();
  return Quantization{step, is_signed ? *zero.data<int8_t>() : *zero.data<uint8_t>(), is_signed};
}

}  // namespace caffe2_lite
