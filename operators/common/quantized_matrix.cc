#include "operators/common/quantized_matrix.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "operators/common/converter.h"

namespace caffe2_lite {
namespace {

struct DequantizingReader {
  void operator()(int64_t first, int64_t count, void* to) const {
    std::vector<uint8_t> values(count);
    ReadElements(matrix.values, first, count, values.data());
    Converter(matrix.values.dtype(), DType::kFloat32)(values.data(), to, count, /*threads=*/1);

    const int64_t cols = matrix.values.shape()[1];
    const auto* const scales = matrix.scales.data<float>();
    auto* value = static_cast<float*>(to);
    for (int64_t row = first / cols, col = first % cols; count > 0; ++row, col = 0) {
      const int64_t end = std::min(cols, col + count);
      count -= end - col;
      int64_t block_end = (col / matrix.block[1] + 1) * matrix.block[1];
      for (int64_t block = matrix.BlockOf(row, col); col < end; ++block, block_end += matrix.block[1]) {
        const float zero_point = matrix.ZeroPoint(block);
        const float scale = scales[block];
        for (; col < std::min(end, block_end); ++col, ++value) *value = (*value - zero_point) * scale;
      }
    }
  }

  QuantizedMatrix matrix;
};

}  // namespace

int64_t QuantizedMatrix::BlockOf(int64_t row, int64_t col) const {
  return row / block[0] * CeilDiv(values.shape()[1], block[1]) + col / block[1];
}

float QuantizedMatrix::ZeroPoint(int64_t position) const {
  if (!zero_points) return 0;
  const uint8_t byte = static_cast<const uint8_t*>(zero_points->raw_data())[position];
  const bool is_signed = values.dtype() == DType::kInt8 || values.dtype() == DType::kInt4;
  return static_cast<float>(is_signed ? static_cast<int8_t>(byte) : byte);
}

Tensor Dequantized(QuantizedMatrix matrix) {
  Shape shape = matrix.values.shape();
  return DeferredTensor(DType::kFloat32, std::move(shape), DequantizingReader{std::move(matrix)});
}

const QuantizedMatrix* QuantizedMatrixOf(const Tensor& tensor) {
  const auto* const reader = ReaderAs<DequantizingReader>(tensor);
  return reader != nullptr && reader->matrix.values.shape() == tensor.shape() ? &reader->matrix : nullptr;
}

}  // namespace caffe2_lite
