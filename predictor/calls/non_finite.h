#pragma once

#include "predictor/calls/model.h"

namespace caffe2_lite {

// Computes every blob on the way to the results of a run. Throws with the first operator that gives a NaN, or that
// gives an infinity without reading one, as a mask may hold those on purpose. Failing that, throws if a result is not
// finite.
void CheckFinite(const Model& model, const BlobMap& feeds, const RunOptions& options, const Results& run);

}  // namespace caffe2_lite
