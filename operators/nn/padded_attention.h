// TiledAttention as a kernel that can leave out tokens. See caffe2_lite/operator/row_kernel.h.
#pragma once

#include <functional>

#include "operators/nn/tiled_attention.h"

namespace caffe2_lite {

// Q, K, V and the mask must be the operator's first inputs, and the layouts must refer to them. `operands` gives their
// addresses, with the mask as floats.
Kernel PreparePaddedAttention(PrepareContext& ctx, const TiledAttention::Layouts& layouts,
                              const simd::Weighting& weighting,
                              std::function<TiledAttention::Operands(const RunContext&)> operands);

}  // namespace caffe2_lite
