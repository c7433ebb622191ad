// Giving a model's weights new values.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "caffe2_lite/net/net.h"
#include "caffe2_lite/workspace.h"
#include "predictor/model_files/signature.h"

namespace caffe2_lite {

// Throws unless `weights` has a tensor of this name, type and shape.
void CheckReplacement(const std::string& name, const Tensor& value, const Workspace& weights,
                      const Signature& signature);

// Throws if `fed` has another rank than the init net declares for the weight of that name.
void CheckStandIn(const ValueInfo& fed, const Net& init);

// Makes the init net fill these blobs with these values, and returns the positions of the operators that do so.
std::vector<size_t> StoreWeights(const TensorMap& weights, Net& init);

// The tensor that an operator holds, if holding it is all that the operator does.
const Tensor* StoredTensor(const Op& op);

// The nets, with a weight for each tensor that they read, that they do not fill and that `parent` has. It may be null.
NetPair WithBlobsOf(const Workspace* parent, NetPair nets);

}  // namespace caffe2_lite
