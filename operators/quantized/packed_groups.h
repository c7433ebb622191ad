#pragma once

#include <cstdint>
#include <vector>

#include "caffe2_lite/memory/deferred_tensor.h"
#include "operators/cpu/simd/integer_gemm.h"

namespace caffe2_lite {

// The packed weights of an 8-bit layer: a matrix [tap * channel, column] for each group.
struct PackedGroups {
  Tensor memory;
  std::vector<simd::PackedIntegers> matrices = {};
};

// Reads them back as [group, column, channel, tap], or as [channel, column] if `transposed`.
ElementReader GroupsReader(const PackedGroups& packed, int64_t taps, bool transposed, bool is_signed);

}  // namespace caffe2_lite
