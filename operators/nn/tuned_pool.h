// The tuned kernels of MaxPool and AveragePool that serve both layouts. Each is for input 0 and an output 0 that is set
// and not empty, and is an empty Kernel where it does not apply.
#pragma once

#include <cstdint>

#include "caffe2_lite/operator/operator.h"
#include "operators/nn/pool.h"
#include "operators/nn/window.h"

namespace caffe2_lite {

// For a window that takes each axis whole or leaves it alone, which makes the pool a reduction.
Kernel PrepareWholePool(PrepareContext& ctx, const PoolArgs& args, const Window& window, Layout layout);

// See cpu/simd/separable_pool.h. The images have their channels last, so each plane of a channels-first tensor is an
// image of one channel. With several channels, the last axis must have a stride of 1.
Kernel PrepareSeparablePool(PrepareContext& ctx, const PoolArgs& args, const Window& window, int64_t images,
                            int64_t channels);

}  // namespace caffe2_lite
