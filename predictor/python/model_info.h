#pragma once

#include <nanobind/nanobind.h>

#include "caffe2_lite/predictor.h"

namespace caffe2_lite::python {

// What the model says of itself, as `_ModelInfo` in _native.pyi lists it. It needs the GIL.
nanobind::dict ModelInfoOf(const Predictor& predictor);

}  // namespace caffe2_lite::python
