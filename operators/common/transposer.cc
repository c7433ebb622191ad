#include "operators/common/transposer.h"

namespace caffe2_lite {

Transposer::Transposer(DType dtype, ShapeView shape, ShapeView perm, bool /*tuned*/)
    : copy_(dtype, Permute(shape, perm), {Permute(StridesOf(shape), perm)}) {}

void Transposer::operator()(const void* from, void* to, int threads) const { copy_(from, to, threads); }

bool TransposeIsReshape(ShapeView shape, ShapeView perm) {
  int64_t previous = -1;
  for (const int64_t axis : perm) {
    if (shape[axis] == 1) continue;
    if (axis < previous) return false;
    previous = axis;
  }
  return true;
}

}  // namespace caffe2_lite
