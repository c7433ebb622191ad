#pragma once

#include "operators/nn/conv.h"

namespace caffe2_lite {

// A float32 Conv or ConvTranspose with channels first that reads its windows in place, and its weights as they are, so
// those may be fed. Gives nothing for a shape on which unfolding is faster.
Kernel PreparePlanarConv(PrepareContext& ctx, const ConvShape& whole, bool transposed);

}  // namespace caffe2_lite
