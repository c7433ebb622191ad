// The shape rule that the plain and the packed FC share.
#pragma once

#include <cstdint>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// FC reads X as [m, k], split at `axis`, and gives [m, n] under the shape `output`.
struct FcShape {
  // Checks the inputs X, W and B. W is [n, k], or [k, n] if `transposed`.
  FcShape(const PrepareContext& ctx, int64_t axis, bool transposed);

  int64_t m;
  int64_t n;
  int64_t k;
  Shape output;
};

}  // namespace caffe2_lite
