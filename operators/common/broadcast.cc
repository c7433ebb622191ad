#include "operators/common/broadcast.h"

#include <array>

namespace caffe2_lite {
namespace {

BlockLoop LoopOf(const std::vector<TensorInfo>& inputs, const TensorInfo& output, RowFn compute) {
  std::vector<BlockLoop::Operand> operands = {{output.dtype, output.shape, 0}};
  for (const TensorInfo& input : inputs) {
    C2L_CHECK(BroadcastsTo(input.shape, output.shape), "shape ", input.shape, " does not broadcast to ", output.shape);
    operands.push_back({input.dtype, input.shape, static_cast<int>(operands.size())});
  }
  const ElementFunction function = {output.dtype, compute, ElementFunction::kVectorStep};
  return {output.shape, operands, {{function, static_cast<int>(inputs.size()), {1, 2, 3}, 0}}};
}

}  // namespace

Broadcast::Broadcast(const std::vector<TensorInfo>& inputs, const TensorInfo& output, RowFn compute)
    : loop_(LoopOf(inputs, output, compute)) {}

void Broadcast::operator()(const Inputs& inputs, void* output, int threads) const {
  const std::array<const void*, 1 + Row::kMaxInputs> addresses = {output, inputs[0], inputs[1], inputs[2]};
  loop_(addresses.data(), threads);
}

}  // namespace caffe2_lite
