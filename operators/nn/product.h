#pragma once

#include <cstddef>
#include <cstdint>

#include "caffe2_lite/base/types.h"

namespace caffe2_lite {

using ProductTypes = TypeList<float, double, int32_t, int64_t, uint32_t, uint64_t>;

// A product of dense row-major matrices that may both change between runs: c[m, n] = a[m, k] * b[k, n], where a
// transposed operand is stored with its two axes swapped. The tuned float32 product packs b on each run, unless it is
// small, or a has only a few rows, or b one column. The plain one uses BLAS. Integers wrap.
struct Product {
  // The memory that one call needs, a multiple of kAlignment.
  int64_t ScratchBytes() const;

  void operator()(const void* a, const void* b, void* c, std::byte* scratch, int threads) const;

  DType dtype;
  bool tuned;
  int64_t m;
  int64_t n;
  int64_t k;
  bool trans_a = false;
  bool trans_b = false;
};

}  // namespace caffe2_lite
