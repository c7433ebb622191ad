#include "operators/common/broadcast.h"

#include <algorithm>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"

namespace caffe2_lite {
namespace {

std::vector<Shape> StridesOfInputs(const std::vector<TensorInfo>& inputs, ShapeView target) {
  std::vector<Shape> strides;
  strides.reserve(inputs.size());
  for (const TensorInfo& input : inputs) strides.push_back(BroadcastStrides(input.shape, target));
  return strides;
}

}  // namespace

Broadcast::Broadcast(const std::vector<TensorInfo>& inputs, const TensorInfo& output, RowFn compute)
    : loop_(output.shape, StridesOfInputs(inputs, output.shape)),
      output_width_(WidthOf(output.dtype)),
      compute_(compute) {
  for (size_t i = 0; i < inputs.size(); ++i) input_widths_[i] = WidthOf(inputs[i].dtype);
}

void Broadcast::operator()(const Inputs& inputs, void* output, int threads) const {
  ParallelForRanges(threads, loop_.size(), kElementsPerTask, [&](int64_t begin, int64_t end) {
    Row row = {{}, loop_.steps(), nullptr, 0};
    loop_.ForEachRow(begin, end, [&](int64_t position, int64_t count, const StridedLoop::Offsets& offsets) {
      for (size_t i = 0; i < inputs.size(); ++i) row.in[i] = AddBytes(inputs[i], offsets[i] * input_widths_[i]);
      row.out = AddBytes(output, position * output_width_);
      row.count = count;
      compute_(row);
    });
  });
}

Shape BroadcastInputShapes(const PrepareContext& ctx) {
  Shape shape = ctx.Input(0).shape;
  for (int i = 1; i < ctx.num_inputs(); ++i) shape = BroadcastShapes(shape, ctx.Input(i).shape);
  return shape;
}

Kernel PrepareBroadcast(PrepareContext& ctx, DType output, RowFn compute) {
  ctx.SetOutput(0, output, BroadcastInputShapes(ctx));
  std::vector<TensorInfo> infos;
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    infos.push_back(ctx.Input(i));
    ctx.AllowInPlace(i);
  }
  return [broadcast = Broadcast(infos, ctx.Output(0), compute), arity = infos.size()](const RunContext& run) {
    Broadcast::Inputs inputs = {};
    std::copy_n(run.inputs, arity, inputs.begin());
    broadcast(inputs, run.Out(0), run.threads);
  };
}

}  // namespace caffe2_lite
