// The state of a pickled Predictor. docs/formats.md describes it.
#pragma once

#include <nanobind/nanobind.h>

#include "caffe2_lite/predictor.h"

namespace caffe2_lite::python {

nanobind::dict GetState(const Predictor& predictor);

// Constructs `*self`.
void SetState(Predictor* self, const nanobind::dict& state);

}  // namespace caffe2_lite::python
