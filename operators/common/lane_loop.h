#pragma once

#include <cstdint>

namespace caffe2_lite {

// Calls `body` on [0, count). Whole blocks have a fixed length, without which the compiler does not vectorise at -O2.
template <class Body>
[[gnu::always_inline]] inline void ForEachLane(int64_t count, Body body) {
  constexpr int64_t kLanes = 8;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) body(i + lane);
  }
  for (; i < count; ++i) body(i);
}

}  // namespace caffe2_lite
