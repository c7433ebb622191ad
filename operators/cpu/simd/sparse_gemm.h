// The GEMM for a left operand that is mostly zeros, as what follows the ReLU of a trained feed-forward block is.
#pragma once

#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite::simd {

// Whether MultiplySparse takes it, and would be faster than Multiply. It reads a row or two of a dense operand.
bool IsSparse(const Gemm& gemm);

// It leaves out the products with zero, so b must be finite. The results are then those of Multiply to the bit, but
// that one which is zero may have the other sign.
void MultiplySparse(const Gemm& gemm, int threads);

// Multiply for a b that has an Int16Form, except that the rows for which leaving out zeros is faster still are
// multiplied in float32. Which those are depends on each row alone.
void MultiplySparseOrRounded(const Gemm& gemm, int threads);

bool IsFinite(const PackedMatrix& b);

}  // namespace caffe2_lite::simd
