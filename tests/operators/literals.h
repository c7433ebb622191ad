// Short spellings for the operator tests.
#pragma once

#include <cstdint>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "caffe2_lite/base/half.h"
#include "tests/support/run.h"

namespace caffe2_lite {

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
constexpr int64_t kMin64 = std::numeric_limits<int64_t>::min();
constexpr int64_t kMax64 = std::numeric_limits<int64_t>::max();

// A 1-D tensor.
template <class T = int64_t>
Tensor List(const std::vector<T>& values) {
  return Tensor::FromValues({std::ssize(values)}, values);
}

inline Tensor Int(int64_t value) { return Int64s({}, {value}); }
inline Tensor Float(float value) { return Floats({}, {value}); }

// The floats 0, 1, 2 and so on.
inline Tensor Iota(const Shape& shape) {
  std::vector<float> values(NumElements(shape));
  std::iota(values.begin(), values.end(), 0.F);
  return Floats(shape, values);
}

// A 1-D tensor of float16.
inline Tensor Halves(const std::vector<float>& values) {
  Tensor tensor(DType::kFloat16, {std::ssize(values)});
  FloatsToHalves(tensor.dtype(), values.data(), tensor.mutable_raw_data(), tensor.size());
  return tensor;
}

// The message with which an operator refuses these inputs or arguments.
inline std::string Refusal(const std::string& type, const OpInputs& inputs, const Args& args = {}, int outputs = 1) {
  return ErrorOf([&] { RunOpOutputs(outputs, type, inputs, args); });
}

}  // namespace caffe2_lite
