#pragma once

#include <cstdint>

#include "caffe2_lite/device/kernel.h"
#include "caffe2_lite/dtype.h"

namespace caffe2_lite::cuda {

// Row-major products C[m, n] = A[m, k] * B[k, n] of float32 or float16, summed in float32. No size is 0 or reaches
// 2^31.
struct Gemm {
  // The Cs lie end to end. A stride is in elements, and may be 0.
  struct Batch {
    int64_t count = 1;
    int64_t a_stride = 0;
    int64_t b_stride = 0;
  };

  void operator()(const RunContext& run, const void* a, const void* b, void* c, const Batch& batch) const;

  DType dtype;
  bool tf32;
  int64_t m;
  int64_t n;
  int64_t k;
  bool trans_a;       // It is stored as [k, m].
  bool trans_b;       // It is stored as [n, k].
  bool adds = false;  // To what is in C.
};

}  // namespace caffe2_lite::cuda
