// The functions of the C library that have a vector kernel. Results are within
// 3 ULP for every argument, and have the library's NaNs, infinities and signed zeros. In each, `y` may be an operand.
#pragma once

#include <cstdint>

namespace caffe2_lite {

enum class Elementary : uint8_t {
  kAcos,
  kAcosh,
  kAsin,
  kAsinh,
  kAtan,
  kAtanh,
  kCeil,
  kCos,
  kCosh,
  kExpm1,
  kFloor,
  kLog,
  kLog1p,
  kRound,  // Ties go to even.
  kSin,
  kSinh,
  kSqrt,
  kTan,
};

namespace simd {

// These kernels count on fused multiply-adds, so call them only on an instruction set that has vectors.
void Evaluate(Elementary function, const float* x, float* y, int64_t count);
void Evaluate(Elementary function, const double* x, double* y, int64_t count);

// y[i] = pow(a[i * a_step], b[i * b_step]), where each step is 0 or 1.
void Power(const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count);

}  // namespace simd
}  // namespace caffe2_lite
