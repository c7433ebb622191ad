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

  // Calls `body(begin, end)` on the pieces of `count` items in order, and counts the `length` elements of each item.
  template <class Body>
  void InPieces(int64_t count, int64_t length, const Body& body) {
    const int64_t piece = std::max<int64_t>(kPeriod / std::max<int64_t>(length, 1), 1);
    for (int64_t begin = 0; begin < count; begin += piece) {
      const int64_t end = std::min(count, begin + piece);
      body(begin, end);
      Add((end - begin) * length);
    }
  }
  template <class Body>
  void InPieces(int64_t count, const Body& body) {
    InPieces(count, 1, body);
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
