// The ways to convolve float32 images whose channels are last, beside IndirectConv and SlidingConv.
// Each packs the constant weights `w` once.
#pragma once

#include "caffe2_lite/precision.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/nn/conv.h"

namespace caffe2_lite {

// Winograd's F(4x4, 3x3), which does a quarter of the multiplications, for one group, a 3x3 kernel and no stride.
// The second is for small images: it transforms the kernels as it goes, and so reads a quarter as much.
// Both give nothing for weights that do not suit them: see filter_survey.h.
LayerEpilogue::Product PrepareWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);
LayerEpilogue::Product PrepareSmallWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

// The first of those with its products in int16. It also gives nothing for weights that do not suit that.
LayerEpilogue::Product PrepareInt16WinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

// Winograd's F(4, r) along the first axis that has a window, for one group and any filter. Its products are in int16
// for Precision::kFast. Gives nothing for a shape on which it would not pay, or for weights that do not suit it.
LayerEpilogue::Product PrepareLineWinogradConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w,
                                               Precision precision);

// Dot products, for groups that have fewer outputs than a vector has lanes. Gives nothing where they would not pay.
LayerEpilogue::Product PrepareNarrowConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

// A transposed convolution as an ordinary one for each phase of its stride. Those multiply padding too, so it
// gives nothing for an image so small that patches are faster.
LayerEpilogue::Product PrepareSubpixelConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

// A transposed convolution of one group: a product gives each input pixel's patch of the output, and the patches are
// summed.
LayerEpilogue::Product PreparePatchConv(PrepareContext& ctx, const ConvShape& shape, const Tensor& w);

// The part of an epilogue that kernels apply in registers.
inline simd::Epilogue OnlyClipping(simd::Epilogue epilogue) {
  if (!epilogue.activation.only_clips()) epilogue.activation = {};
  return epilogue;
}

}  // namespace caffe2_lite
