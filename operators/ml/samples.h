#pragma once

#include <cstdint>

#include "caffe2_lite/graph/fact.h"
#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// An input that has a row of features for each sample. A vector is one sample.
struct Samples {
  static constexpr TypeSet kTypes = IndexTypes::kSet | FloatTypes::kSet;

  static Samples Of(ShapeView shape) {
    C2L_CHECK(shape.size() == 1 || shape.size() == 2, "X has shape ", shape, " but must be [C] or [N,C]");
    return {shape.size() == 2 ? shape[0] : 1, shape.back()};
  }

  static Dim CountOf(const Fact& x) { return x.rank == 1 ? 1 : x.dim(0); }

  int64_t count;
  int64_t features;
};

}  // namespace caffe2_lite
