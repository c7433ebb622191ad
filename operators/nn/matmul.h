// The shape rules that the plain, the packed and the quantised products share.
#pragma once

#include <cstdint>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

// FC reads X as [m, k], split at `axis`, and gives [m, n] under the shape `output`.
struct FcShape {
  // Checks the inputs X, W and B. W is [n, k], or [k, n] if `transposed`.
  FcShape(const PrepareContext& ctx, int64_t axis, bool transposed);
  // The same from the shapes alone.
  FcShape(ShapeView x, ShapeView w, int64_t axis, bool transposed);

  int64_t m;
  int64_t n;
  int64_t k;
  Shape output;
};

// NumPy's matmul: a batch of products of [m, k] and [k, n].
struct MatMulShape {
  MatMulShape(ShapeView a, ShapeView b);

  int64_t m;
  int64_t n;
  int64_t k;
  Shape a_batch;
  Shape b_batch;
  Shape batch;  // What those two broadcast to.
  Shape output;
};

}  // namespace caffe2_lite
