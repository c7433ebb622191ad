// A pair of nets as bytes in memory.
#pragma once

#include "caffe2_lite/net/net.h"
#include "caffe2_lite/predictor.h"

namespace caffe2_lite {

SerializedModel SerializeNets(const NetPair& nets);

// They share no memory with `model`.
NetPair DeserializeNets(const SerializedModel& model);

}  // namespace caffe2_lite
