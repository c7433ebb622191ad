// The GEMM of float32 activations with packed weights of any format, which every tuned FC, convolution and cell runs
// on. gemm/ holds its driver and a file for each format.
#pragma once

#include <cstdint>
#include <span>

#include "operators/cpu/simd/activation.h"
#include "operators/cpu/simd/packed_matrix.h"

namespace caffe2_lite::simd {

// The left operand of a GEMM, read where it lies. Row i begins at `data + i * stride`, or at `data + offsets[i]` if
// there are offsets. It consists of equally long runs that begin at `runs[r]` from there. So a convolution needs no
// im2col: a row is an output pixel's window, and a run is one of its taps.
struct LeftMatrix {
  static constexpr int64_t kOneRun[] = {0};

  const float* data;
  int64_t rows;
  int64_t stride = 0;
  const int64_t* offsets = nullptr;
  std::span<const int64_t> runs = kOneRun;

  const float* Row(int64_t i) const { return data + (offsets != nullptr ? offsets[i] : i * stride); }
};

// What happens to a result while it is still in registers or in the nearest cache.
struct Epilogue {
  const float* bias = nullptr;      // One for each column.
  const float* residual = nullptr;  // Laid out as the result, whose memory it may be.
  Activation activation = {};
  const float* gate = nullptr;  // Laid out as the result.

  // The epilogue of the part of the result that begins at this column, and this many elements into its memory.
  Epilogue At(int64_t column, int64_t offset) const {
    const auto moved = [](const float* data, int64_t by) { return data != nullptr ? data + by : nullptr; };
    return {moved(bias, column), moved(residual, offset), activation, moved(gate, offset)};
  }
};

// c = activation(a * b + bias + residual) * gate.
struct Gemm {
  LeftMatrix a;
  PackedMatrix b;
  float* c;
  int64_t c_stride;
  Epilogue epilogue = {};
  // Takes b's panels from the last to the first. Alternating this between products with the same b makes each begin
  // with what is still in the cache.
  bool backwards = false;
  // Where each row of c begins, in place of the stride. The rows must not overlap.
  const int64_t* c_offsets = nullptr;
};

// The order of each sum depends only on the length of a's runs and their number, so neither `threads` nor the rows
// that are multiplied together change any bit. Nor does the format of b: narrow weights give what their
// values in float32 would.
//
// If b has an Int16Form, each row of a is rounded to int16 too, on its own. A row that is not finite, or whose squares
// are beyond float32, is multiplied as if b had none.
void Multiply(const Gemm& gemm, int threads = 1);

}  // namespace caffe2_lite::simd
