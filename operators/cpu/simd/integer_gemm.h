// The GEMM of 8-bit activations and weights. It is exact on every instruction set, but for wrapping to int32.
//
// Its step multiplies 32-bit words of "factors", which are four bytes or two int16: see IntegerForm.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "operators/cpu/simd/integer_epilogue.h"
#include "operators/cpu/simd/packed_matrix.h"

namespace caffe2_lite::simd {

// How the weights are packed and multiplied. Bytes are unsigned on the left and signed on the right.
//
// Without VNNI, x86 multiplies bytes only into sums of two that saturate at 16 bits. Those cannot overflow if the
// positive weights of a sum add up to at most 128, and so do the negative ones. Most layers have few weights that break
// this rule, once their zero points are taken off. Those are cut down, and the rest of each is a Correction.
enum class IntegerForm : uint8_t {
  kInt16,
  kDotBytes,    // For VNNI.
  kSumsOfTwo,   // On Zen 3 it is 1.33 times as fast as kInt16.
  kSumsOfFour,  // The sums of two words are added before they are widened, which makes that 1.6 times.
};

// The forms for this machine, with the fastest first. The last takes any weights.
std::span<const IntegerForm> IntegerForms();

// In bytes.
constexpr int64_t FactorSize(IntegerForm form) { return form == IntegerForm::kInt16 ? 2 : 1; }

// Copies bytes, less their signs (see SignFlip), to elements of `size` bytes.
void CopyUnsigned(const uint8_t* from, bool is_signed, int64_t count, int64_t size, uint8_t* to);

// Rows of unsigned elements, read where they lie. As in LeftMatrix, a row consists of runs. All positions are in bytes.
struct ByteRows {
  static constexpr int64_t kOneRun[] = {0};
  // A kernel may read this far beyond a run that does not fill its words or vectors.
  static constexpr int64_t kSlack = 64;

  const uint8_t* Row(int64_t i) const { return data + (offsets != nullptr ? offsets[i] : i * stride); }

  const uint8_t* data;
  int64_t rows;
  int64_t stride;
  const int64_t* offsets = nullptr;
  std::span<const int64_t> runs = kOneRun;
};

// The size of a right operand, which has `runs * run_length` rows.
struct IntegerLayout {
  // It is a multiple of kAlignment.
  int64_t PackedBytes(IntegerForm form) const;
  bool OverreadsRuns(IntegerForm form) const { return run_length * FactorSize(form) % 4 != 0; }

  int64_t runs;
  int64_t run_length;
  int64_t cols;
};

// Element (i, j) is at data[row_offsets[i] + j * col_stride], or without those at data[i * cols + j].
struct IntegerWeights {
  const uint8_t* data;
  bool is_signed;
  const uint8_t* zero_points;  // Null stands for zeros.
  bool zero_point_varies;      // There is one for each column.
  const int64_t* row_offsets = nullptr;
  int64_t col_stride = 1;
};

// What a packed weight lacks.
struct Correction {
  uint32_t run;
  uint32_t index;  // In the run.
  uint16_t col;    // In the panel.
  int16_t excess;
};

using CorrectionLists = std::vector<std::vector<Correction>>;

struct PackedIntegers {
  IntegerLayout layout;
  IntegerForm form;
  PackedMatrix words;          // Each lane is a word of signed factors. Runs are padded with zeros to words.
  const int32_t* column_sums;  // Of the elements less their zero points.
  // Null if all of these are zero. Otherwise each is multiplied by the sum of a row on the left, which is its product
  // with the panel of `ones`.
  const int32_t* zero_points = nullptr;
  const int32_t* ones = nullptr;
  // Only for sums of two or four: the zero points that were taken off the factors, and a list for each panel.
  const int32_t* origins = nullptr;
  std::shared_ptr<const CorrectionLists> corrections = {};
};

// `to` has PackedBytes and is aligned to kAlignment. Gives nothing if the corrections would cost more than the form
// gains.
std::optional<PackedIntegers> Pack(const IntegerLayout& layout, IntegerForm form, const IntegerWeights& weights,
                                   std::byte* to, int threads);

// Rows [begin, end) of `a`, whose elements are factors, times `b` give those rows of the result from column `col` on.
struct IntegerGemm {
  ByteRows a;
  const PackedIntegers& b;
  const IntegerEpilogue& epilogue;
  int64_t col = 0;
  int64_t begin = 0;
  int64_t end = a.rows;
};

void Multiply(const IntegerGemm& gemm, int threads);

}  // namespace caffe2_lite::simd
