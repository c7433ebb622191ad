#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/execution/subnet.h"

namespace caffe2_lite {

// The compiled step net of a RecurrentNetwork node.
const Subnet& StepNetOf(const Node& node);

// A RecurrentNetwork's step net, prepared for its shapes. It runs in the scratch memory of that operator's kernel.
class StepPlan {
 public:
  // Every state is like `state`. With a device, throws NoKernel unless the whole step runs there.
  StepPlan(PrepareContext& ctx, const Subnet& step, const TensorInfo& state, Device* device);

  // Runs on step `t` of X and on the states, which lie end to end. Then calls `take(i, address)` on each new state.
  void Run(const RunContext& run, int64_t iteration, int64_t t, const std::byte* states,
           FunctionRef<void(int, const void*)> take) const;

 private:
  const void* Feed(const RunContext& run, int index, int64_t t, const std::byte* states) const;

  const Subnet& step_;
  int64_t x_bytes_;  // Of one step.
  int64_t state_bytes_;
  std::shared_ptr<const Plan> plan_;
  std::vector<Plan::Address> results_;
  // Offsets into scratch memory.
  size_t arena_;
  std::vector<size_t> buffers_;
};

}  // namespace caffe2_lite
