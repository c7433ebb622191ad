// The rotation of one head by its position, as in RoPE.
#pragma once

#include <cstdint>

namespace caffe2_lite {

// It turns the first `pairs` pairs of a head. A pair is two neighbours if `interleaved`, and otherwise an element of
// each half of those that turn.
struct Rotation {
  // `cos` and `sin` have an element for each pair. `y` gets the whole head, and must not overlap `x`.
  void operator()(const float* x, const float* cos, const float* sin, float* y) const;

  int64_t head_size;
  int64_t pairs;
  bool interleaved;
};

}  // namespace caffe2_lite
