// The GEMM of float32 activations with each format of weights. Each is in the file of its name.
#pragma once

#include <cstdint>
#include <memory>

#include "operators/cpu/simd/gemm.h"

namespace caffe2_lite::simd {

void MultiplyFloat32(const Gemm& gemm, int threads);
void MultiplyFloat16(const Gemm& gemm, int threads);
void MultiplyBFloat16(const Gemm& gemm, int threads);
void MultiplyInt16(const Gemm& gemm, int threads);
void MultiplyScaledInt8(const Gemm& gemm, int threads);
void MultiplyScaledInt4(const Gemm& gemm, int threads);
// In codebook.cc. It passes what it does not look up to the one above.
void MultiplyFourBits(const Gemm& gemm, int threads);

// What PackedMatrices::WithInt16 does with one matrix, of any size. `max_segment` is even, and at most kMaxSegment.
// Returns the memory of `form`, or null if the processor or the weights do not suit.
std::shared_ptr<void> RoundWeights(const PackedMatrix& b, int64_t max_segment, int threads, Int16Form& form);

}  // namespace caffe2_lite::simd
