// What a model implies about the blobs that it does not declare.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "caffe2_lite/execution/fact_analysis.h"
#include "predictor/model_files/signature.h"

namespace caffe2_lite {

// The sizes of free dimensions, by name, such as "batch".
using DimensionSizes = std::map<std::string, int64_t>;

// Whether the declaration is of a tensor, and gives its type and rank.
bool HasTypeAndRank(const ValueInfo& info);

// The shape of such a tensor. A free dimension that `sizes` does not name has the size `otherwise`.
Shape ShapeOf(const ValueInfo& info, const DimensionSizes& sizes, int64_t otherwise = 1);

// Adds the sizes that a blob gives to the named dimensions of its declaration, unless they have one.
void AddSizes(const ValueInfo& declared, const Blob& blob, DimensionSizes& sizes);

// Tells `facts` all that exists before the predict net runs.
void AddWeightsAndInputs(const NetPair& nets, const Signature& signature, const DimensionSizes& sizes,
                         int64_t otherwise, FactAnalysis& facts);

// A declaration for every blob, as far as one follows for any sizes of the inputs.
NameMap<ValueInfo> InferBlobTypes(const NetPair& nets, const Signature& signature);

}  // namespace caffe2_lite
