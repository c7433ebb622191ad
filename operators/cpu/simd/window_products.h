// Products of windows and filters that would leave most lanes of the packed GEMM idle, since its lanes are outputs.
// Here they are input channels.
#pragma once

#include <cstdint>

#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite::simd {

// c = clip(a * filters + bias + residual), where each run of a has `run_length` elements and c has `cols` columns.
struct WindowProduct {
  LeftMatrix a;
  int64_t run_length;
  const float* filters;
  int64_t cols;
  float* c;
  int64_t c_stride;
  const int64_t* c_offsets;  // Where each row of c begins, in place of the stride. May be null.
  Epilogue epilogue;         // It may only add and clip.
};

// Whether MultiplyByDots is faster than the packed GEMM on this instruction set.
bool DotsPay(int64_t runs, int64_t run_length, int64_t cols);

// Each result is a dot product. `filters` is [column, run, element]. The rows that are multiplied together change no
// bit.
void MultiplyByDots(const WindowProduct& product);

// Column j reads only element j of each run, so `cols` is `run_length`. `filters` is [run, column].
void MultiplyChannelwise(const WindowProduct& product);

}  // namespace caffe2_lite::simd
