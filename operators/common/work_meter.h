#pragma once

#include <algorithm>
#include <cstdint>

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite {

// Lets a loop of cheap steps heed a deadline without reading the clock at each. It belongs to one thread.
class WorkMeter {
 public:
  // The elements between two checks: about a millisecond for the slowest loops.
  static constexpr int64_t kPeriod = 1 << 15;

  void Add(int64_t elements = 1) {
    left_ -= elements;
    if (left_ > 0) return;
    left_ = kPeriod;
    CheckInterrupt();
  }

  // Calls `body(begin, end)` on the pieces of [0, count) in order, and counts them.
  template <class Body>
  void InPieces(int64_t count, const Body& body) {
    for (int64_t begin = 0; begin < count; begin += kPeriod) {
      const int64_t end = std::min(count, begin + kPeriod);
      body(begin, end);
      Add(end - begin);
    }
  }

  // A comparison for a sort, which counts each of its calls.
  template <class Less>
  auto Counting(Less less) {
    return [this, less](const auto& a, const auto& b) {
      Add();
      return less(a, b);
    };
  }

 private:
  int64_t left_ = kPeriod;
};

}  // namespace caffe2_lite
