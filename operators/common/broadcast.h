// Element-wise functions of up to three inputs, with NumPy's broadcasting.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/strided_loop.h"

namespace caffe2_lite {

// Consecutive output elements and the input elements that they come from.
struct Row {
  std::array<const void*, StridedLoop::kMaxOperands> in;
  StridedLoop::Offsets step;  // 1, or 0 for an input that repeats one element.
  void* out;                  // May be an input whose step is 1.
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

// A RowFn prepared for one set of shapes.
class Broadcast {
 public:
  using Inputs = decltype(Row::in);

  // Throws unless every input broadcasts to the output.
  Broadcast(const std::vector<TensorInfo>& inputs, const TensorInfo& output, RowFn compute);

  // `output` may be an input of the same type and size.
  void operator()(const Inputs& inputs, void* output, int threads) const;

 private:
  StridedLoop loop_;
  StridedLoop::Offsets input_widths_ = {};
  int64_t output_width_;
  RowFn compute_;
};

// The shape that all of an operator's inputs broadcast to.
Shape BroadcastInputShapes(const PrepareContext& ctx);

// The whole Prepare of an operator that applies `compute` to its inputs, once their types have been checked.
Kernel PrepareBroadcast(PrepareContext& ctx, DType output, RowFn compute);

}  // namespace caffe2_lite
