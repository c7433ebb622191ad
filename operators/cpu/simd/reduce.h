// Vector kernels that reduce lines.
#pragma once

#include <cstdint>

#include "caffe2_lite/dtype.h"
#include "operators/cpu/simd/lines.h"

namespace caffe2_lite::simd {

enum class FoldKind : uint8_t { kSum, kSumOfMagnitudes, kSumOfSquares, kMax, kMin };

// Folds each line, which is not empty, into its state. That is a float64 or an int64 for a sum, and an element for an
// extreme, where a NaN wins. Up to kSpareStates beyond the last are read, and written back.
using FoldLoop = void (*)(const void* x, const Lines& lines, void* states);
constexpr int64_t kSpareStates = 16;

// Null if there is none for the type.
FoldLoop FoldLoopFor(FoldKind kind, DType dtype);

// Replaces each such sum with the reciprocal of it, or of its square root. A zero stays. It also changes spare states.
void InvertNorms(double* sums, int64_t count, bool takes_roots);

// Where in each line its largest or smallest element is, for kMax or kMin. A NaN beats every number. The lines have
// from 1 to 2^31 - 1 elements of float32, float64, int32 or int64.
struct ExtremeSearch {
  FoldKind kind;
  DType dtype;
  bool last_of_equals;
};
void FindExtremes(const ExtremeSearch& search, const void* x, const Lines& lines, int64_t* positions);

}  // namespace caffe2_lite::simd
