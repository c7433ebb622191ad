#pragma once

#include <vector>

#include "operators/cuda/kernels/lines.h"
#include "operators/cuda/request.h"

namespace caffe2_lite::cuda {

// The threads of a block that shares out this many elements.
int BlockSizeFor(int64_t elements);

// The lines of a dense tensor that run along the axes for which `along` is true. It must not be empty.
Lines LinesOf(const Shape& shape, const std::vector<bool>& along);

// Reduces input 0 to output 0.
Kernel PrepareReduction(const PrepareContext& ctx, const std::vector<bool>& along, Reduction kind);

}  // namespace caffe2_lite::cuda
