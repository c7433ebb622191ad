// A GEMM of operands that are read where they lie, with no setup. It serves float32 matrices that are too small to be
// worth packing, and all of float64.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// c[m, n] = a[m, k] * b[k, n], where k is not zero. The order of each sum depends only on k.
template <class T>
struct DirectGemm {
  // Element (i, j) is at data[i * row_stride + j * col_stride].
  struct Operand {
    const T* data;
    int64_t row_stride;
    int64_t col_stride;
  };

  Operand a;
  Operand b;
  T* c;
  int64_t c_stride;
  int64_t m;
  int64_t n;
  int64_t k;
};

// Each call copies all of b, a piece at a time, and reads a once for each piece.
void Multiply(const DirectGemm<float>& gemm);
void Multiply(const DirectGemm<double>& gemm);

}  // namespace caffe2_lite::simd
