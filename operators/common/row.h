// The innermost loop of an element-wise function, which knows nothing of shapes.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <utility>

#include "caffe2_lite/dtype.h"

namespace caffe2_lite {

// Consecutive output elements and the input elements that they come from.
struct Row {
  static constexpr int kMaxInputs = 3;

  std::array<const void*, kMaxInputs> in;
  std::array<int64_t, kMaxInputs> step;  // 1, or 0 for an input that repeats one element.
  void* out;                             // May be an input whose step is 1.
  int64_t count;
};
using RowFn = void (*)(const Row& row);

// The RowFn that computes `out = Fn()(in...)` one element at a time.
template <class Fn, class Out, class... Ins>
void MapRow(const Row& row) {
  [row]<size_t... kInput>(std::index_sequence<kInput...>) {
    for (int64_t i = 0; i < row.count; ++i) {
      static_cast<Out*>(row.out)[i] = Fn()(static_cast<const Ins*>(row.in[kInput])[i * row.step[kInput]]...);
    }
  }(std::index_sequence_for<Ins...>());
}

// An element-wise function, compiled for the types of its inputs.
struct ElementFunction {
  // The time for an element, against that of moving it. It tells how many are worth another thread.
  enum Cost : uint8_t { kVectorStep = 1, kVectorPolynomial = 3, kScalarStep = 6, kLibraryCall = 48 };

  DType output;
  std::function<void(const Row&)> row;
  Cost cost = kScalarStep;
};

}  // namespace caffe2_lite
