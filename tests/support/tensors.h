// Making and comparing tensors in tests.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <ostream>
#include <vector>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

Tensor Floats(Shape shape, const std::vector<float>& values);
Tensor Int64s(Shape shape, const std::vector<int64_t>& values);
Tensor Int32s(Shape shape, const std::vector<int32_t>& values);
Tensor Bools(Shape shape, const std::vector<bool>& values);

// Uniform in [low, high). Each test has its own sequence, which is the same on every run.
Tensor RandomFloats(Shape shape, float low = -1, float high = 1);
// Uniform in [low, high], from the same sequence.
int64_t RandomInt(int64_t low, int64_t high);

// The elements of a tensor of any real type but the float8s and float4.
std::vector<double> ToDoubles(const Tensor& tensor);

// Same type and shape, and each element within atol + rtol * |expected|. NaN matches NaN.
testing::Matcher<const Tensor&> TensorNear(Tensor expected, double rtol = 1e-5, double atol = 1e-5);
// Same type, shape and bits.
testing::Matcher<const Tensor&> TensorEq(Tensor expected);

void PrintTo(const Tensor& tensor, std::ostream* out);

}  // namespace caffe2_lite
