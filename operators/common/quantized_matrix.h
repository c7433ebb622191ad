// Constant weights that are quantised and look like floats. A GEMM can so keep them quantised, and Gather can read a
// few rows, while all other code sees what DequantizeLinear gives.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// How a tensor holds a list of small unsigned integers, or codes.
struct CodeFormat {
  enum class Order : uint8_t { kOnePerElement, kLowBitsFirst, kHighBitsFirst };

  static constexpr TypeSet kElementTypes = {DType::kInt8, DType::kUInt8, DType::kInt4, DType::kUInt4};
  // For a tensor of one of those types.
  static CodeFormat OfElements(DType dtype);

  int per_element() const { return order == Order::kOnePerElement ? 1 : 8 / bits; }
  void Read(const Tensor& tensor, int64_t first, int64_t count, uint8_t* codes) const;
  // The reverse, for `count` whole elements.
  void Join(const uint8_t* codes, int64_t count, uint8_t* elements) const;

  bool operator==(const CodeFormat&) const = default;

  int bits;
  Order order;
  int offset = 0;  // The code of a signed element is this much greater.
};

// A code stands for (code - zero point) * scale or, with a codebook, for codebook[code] * scale.
struct QuantizedMatrix {
  // The rows and columns of the scales.
  std::array<int64_t, 2> BlockCounts() const;

  Tensor codes;
  CodeFormat format;
  int64_t rows;
  int64_t cols;
  int64_t stride;  // In codes, from row to row.
  // The rows and columns of a block. For one scale to a row, say, they are 1 and the length of a row.
  std::array<int64_t, 2> block;
  // Floats of 32 or 16 bits, one for each block, in row-major order.
  Tensor scales;
  // Likewise, or uint8. Without them, all are `zero_point`.
  std::optional<Tensor> zero_points = {};
  int zero_point = 0;
  const float* codebook = nullptr;  // Static, with 16 entries.
  // For each column, as int32, its block within the row, if the blocks are not runs of columns.
  std::optional<Tensor> column_blocks = {};
};

// Takes zero points that are codes, one to an element of uint8. It keeps none if all are the same.
void SetZeroCodes(QuantizedMatrix& matrix, const Tensor& codes);

// Its floats, as a deferred tensor of float32, float16 or bfloat16.
Tensor Dequantized(QuantizedMatrix matrix, DType dtype = DType::kFloat32);

// What such a tensor was made from, unless its last axis has been reshaped. Null for any other tensor.
const QuantizedMatrix* QuantizedMatrixOf(const Tensor& tensor);

}  // namespace caffe2_lite
