#pragma once

#include <cstdint>

#include "caffe2_lite/graph/graph.h"
#include "operators/recurrent/sequence_shape.h"

namespace caffe2_lite {

// The kernel of a RecurrentNetwork whose compiled step net is a PackedFC and the usual LSTM or GRU cell, in float32:
// one parallel region for the whole sequence, in which each thread does both for its own samples or hidden units. For
// any other step net, an empty kernel.
Kernel PrepareFusedRecurrence(PrepareContext& ctx, const Graph& step, const SequenceShape& sequence, int64_t hidden);

}  // namespace caffe2_lite
