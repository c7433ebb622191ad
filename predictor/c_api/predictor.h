// Loading and describing a model.
#pragma once

#include "caffe2_lite/c_api.h"
#include "caffe2_lite/predictor.h"

namespace caffe2_lite::c_api {

// Throws for null.
const Predictor& PredictorOf(const C2lPredictor* predictor);

}  // namespace caffe2_lite::c_api
