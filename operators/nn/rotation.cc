#include "operators/nn/rotation.h"

#include <algorithm>

#include "operators/common/lane_loop.h"

namespace caffe2_lite {
namespace {

// Inlining would lose the promises that let it be vectorised.
template <int kStep>
[[gnu::noinline]] void TurnPairs(const float* __restrict a, const float* __restrict b, const float* __restrict cos,
                                 const float* __restrict sin, float* __restrict turned_a, float* __restrict turned_b,
                                 int64_t count) {
  ForEachLane(count, [&](int64_t i) {
    turned_a[i * kStep] = cos[i] * a[i * kStep] - sin[i] * b[i * kStep];
    turned_b[i * kStep] = sin[i] * a[i * kStep] + cos[i] * b[i * kStep];
  });
}

}  // namespace

void Rotation::operator()(const float* x, const float* cos, const float* sin, float* y) const {
  if (interleaved) {
    TurnPairs<2>(x, x + 1, cos, sin, y, y + 1, pairs);
  } else {
    TurnPairs<1>(x, x + pairs, cos, sin, y, y + pairs, pairs);
  }
  std::copy(x + 2 * pairs, x + head_size, y + 2 * pairs);
}

}  // namespace caffe2_lite
