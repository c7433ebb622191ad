#include "operators/recurrent/step_plan.h"

#include <algorithm>

#include "caffe2_lite/base/small_buffer.h"

namespace caffe2_lite {
namespace {

bool RunsWhollyOnDevice(const Plan& plan) {
  return std::ranges::all_of(plan.steps,
                             [](const Plan::Step& step) { return step.kind == Plan::Step::Kind::kDevice; }) &&
         std::ranges::all_of(plan.buffers, &Plan::Buffer::on_device) &&
         std::ranges::none_of(plan.outputs, [](const Plan::Output& output) { return output.known.has_value(); });
}

}  // namespace

StepPlan::StepPlan(PrepareContext& ctx, const Subnet& step, const TensorInfo& state, Device* device)
    : step_(step),
      x_bytes_(ByteSize(state.dtype, ShapeView(ctx.Input(0).shape).subspan(1))),
      state_bytes_(ByteSize(state.dtype, state.shape)) {
  const std::vector<Value*>& results = step.program->graph().fetches();
  std::vector<TensorInfo> feeds(1 + results.size(), state);
  feeds[0].shape[1] = ctx.Input(0).shape[2];
  for (const int input : step.captures) feeds.push_back(ctx.Input(input));
  plan_ = step.program->PrepareStep(feeds, device);
  if (device != nullptr && !(step.program->IsCoveredBy(*plan_) && RunsWhollyOnDevice(*plan_))) {
    throw NoKernel("a part of the step net cannot run there");
  }
  C2L_CHECK(step.program->IsCoveredBy(*plan_), "the shapes in the step net must follow from those of its inputs");

  const auto reserve = [&](size_t bytes) { return ctx.ReserveScratch<std::byte>(static_cast<int64_t>(bytes)); };
  arena_ = reserve(device != nullptr ? plan_->device_arena_bytes : plan_->arena_bytes);
  for (const auto& [info, _] : plan_->buffers) {
    C2L_CHECK(info.dtype != DType::kString, "a step net cannot compute strings");
    buffers_.push_back(reserve(ByteSize(info.dtype, info.shape)));
  }
  for (const Value* result : results) {
    const auto output = std::ranges::find(plan_->outputs, result->id, &Plan::Output::value);
    C2L_CHECK(output != plan_->outputs.end(), "the step net must compute its result ", Quoted(result->name));
    C2L_CHECK(output->info == state, "the step net's result ", Quoted(result->name), " is ", output->info.dtype,
              output->info.shape, " but a state is ", state.dtype, state.shape);
    results_.push_back(output->address);
  }
}

void StepPlan::Run(const RunContext& run, int64_t iteration, int64_t t, const std::byte* states,
                   FunctionRef<void(int, const void*)> take) const {
  SmallBuffer<void*> bases(plan_->num_bases());
  bases[Plan::kArenaBase] = bases[Plan::kDeviceArenaBase] = run.Scratch<std::byte>(arena_);
  for (size_t i = 0; i < buffers_.size(); ++i) bases[plan_->BufferBase(i)] = run.Scratch<std::byte>(buffers_[i]);
  for (size_t i = 0; i < plan_->inputs.size(); ++i) {
    bases[Plan::InputBase(i)] = const_cast<void*>(Feed(run, plan_->inputs[i].value, t, states));
  }
  plan_->Run(plan_->steps, bases.span(), run.threads, run.queue, nullptr, iteration);
  for (int i = 0; i < std::ssize(results_); ++i) take(i, results_[i].Resolve(bases.span()));
}

// The step net's feeds are a step of X, the states, and what it captures.
const void* StepPlan::Feed(const RunContext& run, int index, int64_t t, const std::byte* states) const {
  if (index == 0) return run.In<std::byte>(0) + t * x_bytes_;
  if (index <= std::ssize(results_)) return states + (index - 1) * state_bytes_;
  return run.In(step_.captures[index - 1 - results_.size()]);
}

}  // namespace caffe2_lite
