// What a model implies about the blobs that it does not declare.
#pragma once

#include <string>

#include "caffe2_lite/base/value_infos.h"
#include "caffe2_lite/execution/fact_analysis.h"
#include "predictor/model_files/signature.h"

namespace caffe2_lite {

// Tells `facts` all that exists before the predict net runs.
void AddWeightsAndInputs(const NetPair& nets, const Signature& signature, const DimensionSizes& sizes,
                         int64_t otherwise, FactAnalysis& facts);

// A declaration for every blob, as far as one follows for any sizes of the inputs.
NameMap<ValueInfo> InferBlobTypes(const NetPair& nets, const Signature& signature);

}  // namespace caffe2_lite
