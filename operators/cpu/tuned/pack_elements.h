// The parts of pack_weights.h that its two files share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "operators/common/quantized_matrix.h"
#include "operators/cpu/tuned/pack_weights.h"

namespace caffe2_lite {

// Packs weights in their own element type and makes that their home, unless it is already. With `narrows`, float32
// weights are packed as bfloat16 or float16 if that loses no bit.
simd::PackedMatrices PackElements(const Tensor& w, const WeightShape& shape, WeightOrder order, int threads,
                                  bool narrows = false);

// What `w` is dequantised from, if a GEMM can and should keep it so. Otherwise null.
const QuantizedMatrix* QuantizedForm(const Tensor& w, const WeightShape& shape, WeightOrder order);

// Packs the codes, the scales and the zero points, and makes those their homes.
simd::PackedMatrices PackQuantized(const QuantizedMatrix& matrix, const WeightShape& shape, WeightOrder order,
                                   int threads);

// Calls `body(row, begin, end, to)` for the part of each row, of `length` elements, that a read wants.
template <class T, class Body>
void ForEachRowPart(int64_t length, int64_t first, int64_t count, T* to, const Body& body) {
  for (int64_t at = first; at < first + count;) {
    const int64_t begin = at % length;
    const int64_t end = std::min(length, begin + first + count - at);
    body(at / length, begin, end, to + (at - first));
    at += end - begin;
  }
}

}  // namespace caffe2_lite
