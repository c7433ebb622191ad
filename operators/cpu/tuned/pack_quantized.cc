// Block-quantised weights are packed as up to three plain matrices: words of codes, scales and zero points.
#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/cpu/simd/rounded_gemm.h"
#include "operators/cpu/tuned/pack_elements.h"

namespace caffe2_lite {
namespace {

// A scale and a zero point take up to 8 bytes, so smaller blocks would save little over float32.
constexpr int64_t kMinScaleBlock = 8;
// The codes that stay in the L2 cache between being read and being packed.
constexpr int64_t kTaskCodes = 128 * 1024;

int InputAxis(WeightOrder order) { return order == WeightOrder::kInputsFirst ? 0 : 1; }

// How the codes of a matrix lie in their tensor, and so in their words.
struct CodeLayout {
  // Codes of 2 bits take 4.
  int packed_bits() const { return std::max(format.bits, 4); }
  int64_t per_word() const { return 32 / packed_bits(); }
  // With the padding that the tensor has, so that it can be read back, and that a rounded row's last chunk needs.
  int64_t words() const {
    return RoundUp(order == WeightOrder::kInputsFirst ? shape.inputs : stride, simd::RoundedRows::kMaxChunk) /
           per_word();
  }

  bool operator==(const CodeLayout&) const = default;

  CodeFormat format;
  int64_t stride;
  WeightShape shape;
  WeightOrder order;
};

const float* AsFloats(const std::vector<uint32_t>& words) { return reinterpret_cast<const float*>(words.data()); }

void PackOutputsFirst(const Tensor& codes, const CodeLayout& layout, simd::PackedMatrices& packed, int threads) {
  const int64_t outputs = layout.shape.outputs;
  const int64_t depth = layout.words();
  const int64_t step =
      std::max<int64_t>(1, kTaskCodes / (layout.stride * simd::kPackedColumnGrain)) * simd::kPackedColumnGrain;
  const int64_t steps = CeilDiv(outputs, step);
  ParallelFor(threads, layout.shape.groups * steps, [&](int64_t task, int) {
    const int64_t group = task / steps;
    const int64_t first = task % steps * step;
    const int64_t count = std::min(step, outputs - first);
    std::vector<uint8_t> read(count * layout.stride);
    layout.format.Read(codes, (group * outputs + first) * layout.stride, std::ssize(read), read.data());
    std::vector<uint32_t> quads(depth * layout.per_word() / 4);
    std::vector<uint32_t> words(count * depth);
    for (int64_t j = 0; j < count; ++j) {
      uint32_t* const row = &words[j * depth];
      std::memcpy(layout.packed_bits() == 8 ? row : quads.data(), &read[j * layout.stride], layout.stride);
      if (layout.packed_bits() == 8) continue;
      for (int64_t i = 0; i < depth; ++i) row[i] = quads[2 * i] | quads[2 * i + 1] << 4;
    }
    packed.Set(group, {AsFloats(words), depth, count, 1, depth}, 0, first);
  });
}

void PackInputsFirst(const Tensor& codes, const CodeLayout& layout, simd::PackedMatrices& packed, int threads) {
  const int64_t cols = layout.shape.outputs;
  const int64_t per_word = layout.per_word();
  ParallelForRanges(threads, layout.words(), CeilDiv(kTaskCodes / 16, layout.stride * per_word),
                    [&](int64_t begin, int64_t end) {
                      const int64_t rows = std::min(end * per_word, layout.shape.inputs) - begin * per_word;
                      std::vector<uint8_t> read(std::max<int64_t>(rows, 0) * layout.stride);
                      if (rows > 0)
                        layout.format.Read(codes, begin * per_word * layout.stride, std::ssize(read), read.data());
                      std::vector<uint32_t> words((end - begin) * cols);
                      for (int64_t k = 0; k < rows; ++k) {
                        uint32_t* const row = &words[k / per_word * cols];
                        const uint32_t shift = simd::kCodeShifts[k % per_word];
                        for (int64_t j = 0; j < cols; ++j) row[j] |= uint32_t{read[k * layout.stride + j]} << shift;
                      }
                      packed.Set(0, {AsFloats(words), end - begin, cols, cols}, begin);
                    });
}

// Reads the codes' tensor back from the words.
struct CodeUnpacker {
  void operator()(int64_t first, int64_t count, void* elements) const {
    const int64_t per_element = layout.format.per_element();
    std::vector<uint8_t> codes(count * per_element);
    ForEachRowPart(layout.stride, first * per_element, std::ssize(codes), codes.data(),
                   [&](int64_t row, int64_t begin, int64_t end, uint8_t* to) {
                     layout.order == WeightOrder::kInputsFirst ? ReadInput(row, begin, end, to)
                                                               : ReadOutput(row, begin, end, to);
                   });
    layout.format.Join(codes.data(), count, static_cast<uint8_t*>(elements));
  }

  // The words of a code's row in `column` and the ones after it.
  const uint32_t* WordsAt(const simd::PackedColumn& column, int64_t input) const {
    const int64_t word = layout.packed_bits() == 8 ? input / 4 : input / 8;
    return reinterpret_cast<const uint32_t*>(column.data + word * column.stride);
  }
  uint8_t CodeIn(uint32_t word, int64_t input) const {
    return layout.packed_bits() == 8 ? word >> simd::kCodeShifts[input % 4]
                                     : word >> simd::kCodeShifts[input % 8] & 0xF;
  }

  void ReadOutput(int64_t output, int64_t begin, int64_t end, uint8_t* to) const {
    const simd::PackedColumn column = words[output / layout.shape.outputs].Column(output % layout.shape.outputs);
    for (int64_t input = begin; input < end; ++input) *to++ = CodeIn(*WordsAt(column, input), input);
  }

  void ReadInput(int64_t input, int64_t begin, int64_t end, uint8_t* to) const {
    const simd::PackedMatrix matrix = words[0];
    while (begin < end) {
      const int64_t run = std::min(end - begin, matrix.layout.panel_cols - begin % matrix.layout.panel_cols);
      const uint32_t* const row = WordsAt(matrix.Column(begin), input);
      to = std::transform(row, row + run, to, [&](uint32_t word) { return CodeIn(word, input); });
      begin += run;
    }
  }

  simd::PackedMatrices words;
  CodeLayout layout;
};

simd::PackedMatrices PackCodes(const QuantizedMatrix& matrix, const CodeLayout& layout, int threads) {
  const std::shared_ptr<const ElementReader> reader = UnpackerOf(matrix.codes);
  const CodeUnpacker* const home = reader != nullptr ? reader->target<CodeUnpacker>() : nullptr;
  if (home != nullptr && home->layout == layout && home->words[0].layout == simd::CurrentPanelLayout(DType::kUInt32))
    return home->words;
  simd::PackedMatrices words(layout.shape.groups, layout.words(), layout.shape.outputs, DType::kUInt32);
  const bool inputs_first = layout.order == WeightOrder::kInputsFirst;
  (inputs_first ? PackInputsFirst : PackOutputsFirst)(matrix.codes, layout, words, threads);
  const bool has_every_code = matrix.codes.size() * layout.format.per_element() == matrix.rows * matrix.stride &&
                              (!inputs_first || matrix.stride == matrix.cols);
  if (has_every_code) MoveToPacked(matrix.codes, CodeUnpacker{words, layout});
  return words;
}

// Scales or zero points for each output, where several outputs share theirs.
Tensor ForEachOutput(const Tensor& table, const QuantizedMatrix& matrix, WeightOrder order) {
  const int axis = 1 - InputAxis(order);
  if (matrix.block[axis] == 1) return table;
  const std::array<int64_t, 2> counts = matrix.BlockCounts();
  Shape shape = {counts[0], counts[1]};
  shape[axis] = axis == 0 ? matrix.rows : matrix.cols;
  Tensor spread = Tensor::Uninitialized(table.dtype(), shape);
  const Tensor source = Transient(table);
  const int64_t width = WidthOf(table.dtype());
  for (int64_t i = 0; i < spread.size(); ++i) {
    std::array at = {i / shape[1], i % shape[1]};
    at[axis] /= matrix.block[axis];
    std::memcpy(AddBytes(spread.mutable_raw_data(), i * width),
                AddBytes(source.raw_data(), (at[0] * counts[1] + at[1]) * width), width);
  }
  return spread;
}

}  // namespace

const QuantizedMatrix* QuantizedForm(const Tensor& w, const WeightShape& shape, WeightOrder order) {
  const QuantizedMatrix* const matrix = QuantizedMatrixOf(w);
  if (matrix == nullptr || shape.taps != 1 || matrix->column_blocks) return nullptr;
  const bool has_shape = matrix->cols == (order == WeightOrder::kInputsFirst ? shape.outputs : shape.inputs);
  return has_shape && matrix->block[InputAxis(order)] >= kMinScaleBlock ? matrix : nullptr;
}

simd::PackedMatrices PackQuantized(const QuantizedMatrix& matrix, const WeightShape& shape, WeightOrder order,
                                   int threads) {
  const CodeLayout layout = {matrix.format, matrix.stride, shape, order};
  const WeightShape table_shape = {shape.outputs, matrix.BlockCounts()[InputAxis(order)], 1, shape.groups};
  const auto pack = [&](const Tensor& table) {
    return PackElements(ForEachOutput(table, matrix, order), table_shape, order, threads, /*narrows=*/true);
  };
  const simd::PackedMatrices scales = pack(matrix.scales);
  const std::optional zero_points = matrix.zero_points ? std::optional(pack(*matrix.zero_points)) : std::nullopt;
  const simd::BlockScaling scaling = {
      .block = matrix.block[InputAxis(order)], .zero_point = matrix.zero_point, .codebook = matrix.codebook};
  return PackCodes(matrix, layout, threads)
      .Quantized(layout.packed_bits(), shape.inputs, scaling, scales, zero_points ? &*zero_points : nullptr);
}

}  // namespace caffe2_lite
