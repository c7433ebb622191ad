// The ways to convolve float32 images whose channels are last, beside IndirectConv and SlidingConv.
// Each packs the constant weights `w` once.
#pragma once

#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/nn/conv.h"

namespace caffe2_lite {

// Winograd's F(4x4, 3x3), which does a quarter of the multiplications, for one group, a 3x3 kernel and no stride.
// The second is for small images: it transforms the kernels as it goes, and so reads a quarter as much.
// Both give nothing for weights that do not suit them: see winograd_guard.h.
LayerEpilogue::Product PrepareWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);
LayerEpilogue::Product PrepareSmallWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

// A transposed convolution of one group: a product gives each input pixel's patch of the output, and the patches are
// summed.
LayerEpilogue::Product PrepareTransposedConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

}  // namespace caffe2_lite
