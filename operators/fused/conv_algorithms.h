// The ways to convolve float32 images whose channels are last. Each packs the constant weights `w`, which are
// [M, C / group, kernel...], and needs at least two spatial axes.
#pragma once

#include "operators/fused/tail.h"
#include "operators/nn/conv.h"

namespace caffe2_lite {

// Any convolution, as a product whose rows are windows of the input.
Tail::Product PrepareIndirectConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

// One input and one output channel in each group.
bool IsDepthwise(const ConvShape& shape);
Tail::Product PrepareDepthwiseConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

// Winograd's F(4x4, 3x3), which does a quarter of the multiplications.
bool WinogradPays(const ConvShape& shape);
Tail::Product PrepareWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

}  // namespace caffe2_lite
