#pragma once

#include <memory>

#include "predictor/calls/model.h"

namespace caffe2_lite {

// A model whose next call repeats the first call of `model`, which must outlive it. That is `model` itself, unless it
// draws random numbers: a seeded operator goes on from call to call.
std::shared_ptr<const Model> Restarted(const Model& model);

}  // namespace caffe2_lite
