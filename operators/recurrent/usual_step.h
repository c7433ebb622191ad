// The step net that an LSTM, or a GRU with linear_before_reset, usually becomes. It is worth a kernel of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// A product of the first state with constant weights, and then a cell with the default activations.
struct UsualStep {
  // `fc` is the type that the product must have, and `x` is the sequence [steps, batch, size].
  static std::optional<UsualStep> Match(const Graph& step, std::string_view fc, const TensorInfo& x, int64_t hidden);

  bool is_lstm() const { return gates == 4; }

  int gates;
  const Tensor* weights;  // [gates * hidden, hidden], of the sequence's type.
  const Tensor* bias;     // May be null.
};

}  // namespace caffe2_lite
