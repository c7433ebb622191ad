#pragma once

#include <span>

#include "caffe2_lite/predictor.h"
#include "predictor/calls/model.h"
#include "predictor/calls/stream_wiring.h"

namespace caffe2_lite {

// One call of a Stream, whose state has a blob for every wire or for none. After an error the state is unchanged. With
// `only_tensors` it is an error that a result is no tensor.
Results RunWithState(const Model& model, const StreamWiring& wiring, BlobMap& state, std::span<const NamedBlob> inputs,
                     const RunOptions& options, bool only_tensors);

}  // namespace caffe2_lite
