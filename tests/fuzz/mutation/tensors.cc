#include "tests/fuzz/mutation/tensors.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "operators/common/converter.h"
#include "tests/fuzz/mutation/bytes.h"

namespace caffe2_lite::fuzz {
namespace {

constexpr int64_t kMostElements = 1 << 15;

// Copies `count` elements to the position `at`.
void Put(const Tensor& from, int64_t count, Tensor& to, int64_t at) {
  CopyElements(to.dtype(), from.raw_data(), static_cast<std::byte*>(to.mutable_raw_data()) + at * DTypeSize(to.dtype()),
               count);
}

Tensor SomeValue(DType dtype, Dice& dice) {
  if (NumericTypes::kSet.Contains(dtype) ? FloatTypes::kSet.Contains(dtype) : !dice.OneIn(4))
    return Retyped(Tensor::FromValues<double>({}, {dice.Real(1)}), dtype);
  return Retyped(Tensor::FromValues<int64_t>({}, {dice.Integer(2)}), dtype);
}

}  // namespace

Tensor Counting(DType dtype, const Shape& shape) {
  return Resized(Retyped(Tensor::FromValues<int64_t>({3}, {0, 1, 2}), dtype), shape);
}

Tensor Resized(const Tensor& tensor, const Shape& shape) {
  C2L_CHECK(NumElements(shape) <= kMostElements, "too large to fuzz");
  Tensor result(tensor.dtype(), shape);
  for (int64_t at = 0; tensor.size() > 0 && at < result.size(); at += tensor.size())
    Put(tensor, std::min(tensor.size(), result.size() - at), result, at);
  return result;
}

Tensor Retyped(const Tensor& tensor, DType dtype) {
  try {
    return Converted(tensor, dtype);
  } catch (const Error&) {
    return {dtype, tensor.shape()};
  }
}

DType SomeType(Dice& dice) {
  static constexpr std::array kUsual = {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kInt64, DType::kInt32,
                                        DType::kInt8,    DType::kUInt8,   DType::kBool,    DType::kString};
  return dice.OneIn(3) ? static_cast<DType>(1 + dice.Below(kLastDType)) : dice.Pick(kUsual);
}

int64_t SomeSize(int64_t old, Dice& dice) {
  static constexpr std::array kSizes = {0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 64, 65, 129};
  return old >= 0 && old < kMostElements && dice.OneIn(4) ? std::max<int64_t>(old + dice.Below(3) - 1, 0)
                                                          : dice.Pick(kSizes);
}

Tensor WithOtherShape(const Tensor& tensor, Dice& dice) {
  Shape shape = tensor.shape();
  if (shape.empty() || dice.OneIn(6)) {
    shape.insert(shape.begin() + dice.Below(shape.size() + 1), dice.OneIn(2) ? 1 : SomeSize(1, dice));
  } else if (dice.OneIn(5)) {
    shape.erase(shape.begin() + dice.Below(shape.size()));
  } else if (dice.OneIn(8)) {
    std::swap(dice.Pick(shape), dice.Pick(shape));
  } else {
    int64_t& size = dice.Pick(shape);
    size = tensor.size() == 0 && size != 0 && dice.OneIn(2) ? dice.Integer(size) : SomeSize(size, dice);
  }
  return Resized(tensor, shape);
}

Tensor WithOtherValues(const Tensor& tensor, Dice& dice) {
  if (tensor.size() == 0) return tensor;
  Tensor result = tensor;
  const int at = dice.Below(tensor.size());
  if (tensor.dtype() == DType::kString && !dice.OneIn(4)) {
    MutateBytes(result.mutable_data<std::string>()[at]);
    return result;
  }
  const Tensor value = SomeValue(tensor.dtype(), dice);
  if (dice.OneIn(4)) return Resized(value, tensor.shape());
  Put(value, 1, result, at);
  return result;
}

}  // namespace caffe2_lite::fuzz
