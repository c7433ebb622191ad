// What becomes of the int32 sums of an 8-bit product or depthwise convolution while they are in the nearest cache.
#pragma once

#include <cstdint>
#include <optional>

#include "operators/cpu/simd/activation.h"
#include "operators/cpu/simd/quantize.h"

namespace caffe2_lite::simd {

// With s = sum - zero_point * weight_sum + offset and v = s * (scales * scale) + bias, a result is one of these.
enum class IntegerOutput : uint8_t {
  kSums,    // s, wrapping to int32
  kFloats,  // activation(v + residual)
  kBytes,   // v as Requantization has it
};

// An offset beyond this is added in float32 instead, for floats and bytes. Quantisers saturate the bias of a channel
// whose weights are tiny, and its sum would wrap.
constexpr int32_t kMaxWholeOffset = 1 << 24;

// Rounds a value to a byte. Scales count the steps of the result, as the value itself does unless there is `addend`.
struct Requantization {
  Quantization result = {};
  Quantization residual = {};
  // The value counts the steps of this, and is rounded to them before the residual is added.
  std::optional<Quantization> addend = {};
};

struct IntegerEpilogue {
  int64_t element_size() const { return output == IntegerOutput::kBytes ? 1 : 4; }

  IntegerOutput output = IntegerOutput::kSums;
  void* y = nullptr;
  int64_t stride = 0;
  int32_t zero_point = 0;  // Of the unsigned left operand.
  // These three have an element for each column. Only `scales` is needed, and only for floats and bytes.
  const int32_t* offsets = nullptr;
  const float* scales = nullptr;
  const float* bias = nullptr;
  float scale = 1;
  const void* residual = nullptr;  // May be null. It has the size and the layout of `y`, whose memory it may be.
  Activation activation = {};
  Requantization requantization = {};
};

// The sums for the part of the result that begins at (row, col). Each row of them, and `weight_sums`, is aligned and
// padded to whole vectors.
struct SumBlock {
  // 12 rows made the QDQ mobilenet_v2 12% slower, and 48 made the quantised MiniLM 2% slower.
  static constexpr int64_t kMaxRows = 24;
  static constexpr int64_t kStride = 64;

  const int32_t* sums;
  const int32_t* weight_sums;
  int64_t row;
  int64_t col;
  int64_t rows;
  int64_t cols;
};

void Finish(const IntegerEpilogue& epilogue, const SumBlock& block);

// The same for floats or bytes from `count` ready values of v.
void Finish(const IntegerEpilogue& epilogue, const float* values, int64_t count);

}  // namespace caffe2_lite::simd
