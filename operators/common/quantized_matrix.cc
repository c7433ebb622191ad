#include "operators/common/quantized_matrix.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/sub_byte.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/operator/widen.h"
#include "operators/common/converter.h"

namespace caffe2_lite {
namespace {

// The elements whose codes and scales are read at once.
constexpr int64_t kPieceElements = 64 * 1024;

void SwapNibbles(std::span<uint8_t> bytes) {
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(byte << 4 | byte >> 4);
}

std::vector<float> ReadAsFloats(const Tensor& tensor, int64_t first, int64_t count) {
  std::vector<float> stored(count);
  std::vector<float> floats(count);
  ReadElements(tensor, first, count, stored.data());
  Converter(tensor.dtype(), DType::kFloat32)(stored.data(), floats.data(), count, /*threads=*/1);
  return floats;
}

struct DequantizingReader {
  void operator()(int64_t first, int64_t count, void* to) const {
    for (int64_t done = 0; done < count; done += kPieceElements)
      ReadPiece(first + done, first + std::min(count, done + kPieceElements), static_cast<float*>(to) + done);
  }

  void ReadPiece(int64_t begin, int64_t end, float* to) const {
    const QuantizedMatrix& m = matrix;
    const auto code_of = [&](int64_t element) { return element / m.cols * m.stride + element % m.cols; };
    std::vector<uint8_t> codes(code_of(end - 1) + 1 - code_of(begin));
    m.format.Read(m.codes, code_of(begin), std::ssize(codes), codes.data());

    const int64_t row_blocks = m.BlockCounts()[1];
    const auto first_block_of = [&](int64_t element) { return element / m.cols / m.block[0] * row_blocks; };
    const int64_t first_block = first_block_of(begin);
    const int64_t blocks = first_block_of(end - 1) + row_blocks - first_block;
    const std::vector<float> scales = ReadAsFloats(m.scales, first_block, blocks);
    const std::vector<float> zero_points = m.zero_points ? ReadAsFloats(*m.zero_points, first_block, blocks)
                                                         : std::vector(blocks, static_cast<float>(m.zero_point));

    const int32_t* const column_blocks = m.column_blocks ? m.column_blocks->data<int32_t>() : nullptr;
    for (int64_t at = begin; at < end;) {
      const int64_t col = at % m.cols;
      const int64_t run =
          column_blocks != nullptr ? 1 : std::min({end - at, m.cols - col, m.block[1] - col % m.block[1]});
      const int64_t block =
          first_block_of(at) - first_block + (column_blocks != nullptr ? column_blocks[col] : col / m.block[1]);
      const float scale = scales[block];
      const float zero_point = zero_points[block];
      for (const uint8_t code : std::span(codes).subspan(code_of(at) - code_of(begin), run))
        *to++ = (m.codebook != nullptr ? m.codebook[code] : static_cast<float>(code) - zero_point) * scale;
      at += run;
    }
  }

  QuantizedMatrix matrix;
};

}  // namespace

CodeFormat CodeFormat::OfElements(DType dtype) {
  const int bits = ElementBits(dtype);
  return {bits, Order::kOnePerElement, dtype == DType::kInt8 || dtype == DType::kInt4 ? 1 << (bits - 1) : 0};
}

void CodeFormat::Read(const Tensor& tensor, int64_t first, int64_t count, uint8_t* codes) const {
  const int64_t per = per_element();
  if (per == 1) {
    ReadElements(tensor, first, count, codes);
    if (offset != 0) std::transform(codes, codes + count, codes, [by = offset](uint8_t value) { return value + by; });
    return;
  }
  std::vector<uint8_t> bytes(CeilDiv(first + count, per) - first / per);
  ReadElements(tensor, first / per, std::ssize(bytes), bytes.data());
  if (order == Order::kHighBitsFirst) SwapNibbles(bytes);
  UnpackBits(bytes.data(), bits, /*is_signed=*/false, first % per, count, codes);
}

void CodeFormat::Join(const uint8_t* codes, int64_t count, uint8_t* elements) const {
  if (per_element() == 1) {
    std::transform(codes, codes + count, elements, [by = offset](uint8_t code) { return code - by; });
    return;
  }
  PackBits(codes, bits, count * per_element(), elements);
  if (order == Order::kHighBitsFirst) SwapNibbles({elements, static_cast<size_t>(count)});
}

std::array<int64_t, 2> QuantizedMatrix::BlockCounts() const {
  return {CeilDiv(rows, block[0]), CeilDiv(cols, block[1])};
}

void SetZeroCodes(QuantizedMatrix& matrix, const Tensor& codes) {
  const std::span<const uint8_t> values = codes.values<uint8_t>();
  if (std::ranges::count(values, values[0]) == std::ssize(values)) {
    matrix.zero_point = values[0];
  } else {
    matrix.zero_points = DerivedWeight(codes);
  }
}

Tensor Dequantized(QuantizedMatrix matrix, DType dtype) {
  Shape shape = {matrix.rows, matrix.cols};
  Tensor floats = DeferredTensor(DType::kFloat32, std::move(shape), DequantizingReader{std::move(matrix)});
  return dtype == DType::kFloat32 ? floats : NarrowedConstant(floats, dtype);
}

const QuantizedMatrix* QuantizedMatrixOf(const Tensor& tensor) {
  const Tensor* const unrounded = UnroundedOf(tensor);
  const auto* const reader = ReaderAs<DequantizingReader>(unrounded != nullptr ? *unrounded : tensor);
  return reader != nullptr && tensor.rank() > 0 && tensor.shape().back() == reader->matrix.cols ? &reader->matrix
                                                                                                : nullptr;
}

}  // namespace caffe2_lite
