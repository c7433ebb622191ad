// Constant weights that are quantised and look like float32. A GEMM can so keep them quantised, while all other code
// sees what DequantizeLinear gives.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// An element stands for (value - zero_point) * scale.
struct QuantizedMatrix {
  static constexpr TypeSet kTypes = {DType::kInt8, DType::kUInt8, DType::kInt4, DType::kUInt4};

  // The position of an element's scale and zero point.
  int64_t BlockOf(int64_t row, int64_t col) const;
  float ZeroPoint(int64_t position) const;

  Tensor values;
  // One for each block, in row-major order.
  Tensor scales;                      // Of float32.
  std::optional<Tensor> zero_points;  // Of the values' type.
  // The rows and columns of a block. For one scale to a row, say, they are 1 and the length of a row.
  std::array<int64_t, 2> block;
};

// Its floats, as a deferred tensor.
Tensor Dequantized(QuantizedMatrix matrix);

// What such a tensor was made from, unless it has been reshaped. Null for any other tensor.
const QuantizedMatrix* QuantizedMatrixOf(const Tensor& tensor);

}  // namespace caffe2_lite
