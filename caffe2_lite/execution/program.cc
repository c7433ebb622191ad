#include "caffe2_lite/execution/program.h"

#include <algorithm>
#include <map>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/execution/device_run.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/profile.h"
#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/operator/identity.h"

namespace caffe2_lite {
namespace {

constexpr size_t kPlansPerStart = 16;

std::vector<RewriteRecord> Compile(const GraphRequest& request, Graph& graph) {
  BuildGraph(request, graph);
  std::vector<RewriteRecord> rewrites = Optimize(graph);
  for (const Node& node : graph.nodes()) SubnetCompiler::CompileFor(graph.runtime(), node);
  return rewrites;
}

// Runs a Plan that has no device, and returns its buffers.
std::vector<Tensor> RunOnHost(const Plan& plan, std::span<void*> bases, Caller& caller) {
  std::vector<Tensor> buffers = plan.AllocateOnHost(bases);
  plan.Run(plan.steps, bases, caller.threads(), nullptr, caller.profile);
  return buffers;
}

ResultView ViewOf(const Blob& blob) {
  if (!blob.is_tensor()) return {};
  return {blob.tensor().dtype(), blob.tensor().shape(), blob.tensor().raw_data()};
}

bool HoldsStrings(const Plan::Buffer& buffer) { return buffer.info.dtype == DType::kString; }

size_t AlignedSize(const Plan::Buffer& buffer) {
  return RoundUp(static_cast<int64_t>(ByteSize(buffer.info.dtype, buffer.info.shape)), kAlignment);
}

}  // namespace

// The values that exist between the Plans of one run. All others live and die inside an arena.
class Program::Frame {
 public:
  Frame(const Graph& graph, const Schedule& schedule, std::span<const Blob* const> feeds)
      : graph_(graph), schedule_(schedule), feeds_(feeds) {}

  // Feeds are the Graph's first values.
  const Blob& operator[](int value) const {
    if (std::cmp_less(value, feeds_.size())) return *feeds_[value];
    if (const std::optional<Blob>& constant = graph_.values()[value].constant) return *constant;
    return computed_.at(KeyOf(value));
  }

  bool RunsBetweenPlans(const Node& node) const {
    if (node.schema->is_dynamic()) return true;
    const Value* input = node.inputs.size() == 1 ? node.inputs[0] : nullptr;
    return input != nullptr && !(*this)[input->id].is_tensor() && IsIdentity(*node.op);
  }

  void RunPlan(const Plan& plan, Caller& caller, bool to_host) {
    SmallBuffer<void*> bases(plan.num_bases());
    bases[Plan::kArenaBase] = caller.arena().Get(plan.arena_bytes);
    PointAtInputs(plan, bases.span());
    const std::vector<Tensor> buffers = plan.device != nullptr ? RunOnDevice(plan, bases.span(), caller, to_host)
                                                               : RunOnHost(plan, bases.span(), caller);
    const auto input = [&](int value) -> const Tensor& { return (*this)[value].tensor(); };
    for (const Plan::Output& output : plan.outputs)
      computed_[KeyOf(output.value)] = plan.TensorOf(output, buffers, input);
  }

  // Runs a Plan that is the whole Program, with its buffers behind its arena.
  void RunInArena(const Plan& plan, Caller& caller, std::span<ResultView> results) const {
    size_t end = RoundUp(static_cast<int64_t>(plan.arena_bytes), kAlignment);
    size_t bytes = end;
    for (const Plan::Buffer& buffer : plan.buffers) bytes += AlignedSize(buffer);
    std::byte* const arena = caller.arena().Get(bytes);
    SmallBuffer<void*> bases(plan.num_bases());
    bases[Plan::kArenaBase] = arena;
    PointAtInputs(plan, bases.span());
    for (size_t i = 0; i < plan.buffers.size(); end += AlignedSize(plan.buffers[i++]))
      bases[plan.BufferBase(i)] = arena + end;
    plan.Run(plan.steps, bases.span(), caller.threads(), nullptr, caller.profile);

    for (size_t i = 0; const Value* fetch : graph_.fetches()) {
      const auto output = std::ranges::find(plan.outputs, fetch->id, &Plan::Output::value);
      results[i++] = output == plan.outputs.end()
                         ? ViewOf((*this)[fetch->id])
                         : ResultView{output->info.dtype, output->info.shape, output->address.Resolve(bases.span())};
    }
  }

  void RunDynamic(const Node& node, Caller& caller) {
    SmallBuffer<const Blob*> inputs(node.inputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      inputs[i] = node.inputs[i] != nullptr ? &(*this)[node.inputs[i]->id] : nullptr;
    }
    // The time of a subnet's operators belongs to this one.
    Profile* const profile = std::exchange(caller.profile, nullptr);
    const auto start = profile != nullptr ? Profile::Clock::now() : Profile::Clock::time_point();
    std::vector<Blob> outputs = Evaluate(graph_.runtime(), node, inputs.span(), caller);
    caller.profile = profile;
    if (profile != nullptr) ProfileAccess::Record(*profile, node, start);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] != nullptr) computed_[KeyOf(node.outputs[i]->id)] = std::move(outputs[i]);
    }
  }

  void DropUnneeded(int position) { computed_.erase(computed_.begin(), computed_.lower_bound({position, 0})); }

 private:
  void PointAtInputs(const Plan& plan, std::span<void*> bases) const {
    for (size_t i = 0; i < plan.inputs.size(); ++i) {
      const Tensor& input = (*this)[plan.inputs[i].value].tensor();
      bases[Plan::InputBase(i)] =
          const_cast<void*>(plan.IsOnDevice(plan.inputs[i]) ? input.device_data() : input.raw_data());
    }
  }

  // Orders the values by their last use.
  using Key = std::pair<int, int>;
  Key KeyOf(int value) const { return {schedule_.last_use[value], value}; }

  const Graph& graph_;
  const Schedule& schedule_;
  std::span<const Blob* const> feeds_;
  std::map<Key, Blob> computed_;
};

Program::Program(Runtime& runtime, const GraphRequest& request)
    : graph_(runtime), rewrites_(Compile(request, graph_)), schedule_(graph_), planning_(&runtime) {}

std::vector<Blob> Program::Run(std::span<const Blob* const> feeds, Caller& caller, bool to_host) const {
  C2L_CHECK(feeds.size() == graph_.feeds().size(), "the net takes ", graph_.feeds().size(), " inputs but was given ",
            feeds.size());
  CheckInterrupt();
  Frame frame(graph_, schedule_, feeds);
  for (int position = 0; position < schedule_.size();) {
    frame.DropUnneeded(position);
    if (const Node& node = *schedule_.entries[position].node; frame.RunsBetweenPlans(node)) {
      frame.RunDynamic(node, caller);
      ++position;
    } else {
      const std::shared_ptr<const Plan> plan = PlanFor(position, frame);
      frame.RunPlan(*plan, caller, to_host && IsCoveredBy(*plan));
      position = plan->end;
    }
  }
  std::vector<Blob> results;
  results.reserve(graph_.fetches().size());
  for (const Value* fetch : graph_.fetches()) results.push_back(frame[fetch->id]);
  return results;
}

void Program::RunAndShow(std::span<const Blob* const> feeds, Caller& caller,
                         FunctionRef<void(std::span<const ResultView>)> use) const {
  SmallBuffer<ResultView, 64> views(graph_.fetches().size());
  const Frame frame(graph_, schedule_, feeds);
  CheckInterrupt();
  if (schedule_.size() == 0 || !frame.RunsBetweenPlans(*schedule_.entries[0].node)) {
    const std::shared_ptr<const Plan> plan = PlanFor(0, frame);
    if (IsCoveredBy(*plan) && plan->device == nullptr && std::ranges::none_of(plan->buffers, HoldsStrings)) {
      frame.RunInArena(*plan, caller, views.span());
      return use(views.span());
    }
  }
  const std::vector<Blob> results = Run(feeds, caller, /*to_host=*/true);
  std::ranges::transform(results, views.data(), ViewOf);
  use(views.span());
}

void Program::ForgetPlans() const {
  const std::scoped_lock lock(mutex_);
  plans_.clear();
}

std::shared_ptr<const Plan> Program::Prepare(std::span<const TensorInfo> feeds) const {
  Plan plan = MakePlan(planning_, schedule_, 0, schedule_.DeviceFrom(0),
                       [&](const Value& feed) { return LiveValue{feeds[feed.id]}; });
  return plan.end > 0 ? Remember(0, std::move(plan)) : std::make_shared<const Plan>(std::move(plan));
}

std::shared_ptr<const Plan> Program::PrepareStep(std::span<const TensorInfo> feeds, Device* device) const {
  const auto live = [&](const Value& feed) { return LiveValue{feeds[feed.id], nullptr, device}; };
  return std::make_shared<const Plan>(MakePlan(planning_, schedule_, 0, device, live));
}

std::vector<Placement> Program::Place(std::span<const TensorInfo> feeds) const {
  return PlaceNodes(planning_, schedule_, [&](const Value& feed) { return LiveValue{feeds[feed.id]}; });
}

void Program::CheckShapes(std::span<const TensorInfo> feeds) const {
  caffe2_lite::CheckShapes(planning_, schedule_, [&](const Value& feed) { return LiveValue{feeds[feed.id]}; });
}

std::shared_ptr<const Plan> Program::PlanFor(int start, const Frame& frame) const {
  {
    const std::scoped_lock lock(mutex_);
    std::vector<std::shared_ptr<const Plan>>& plans = plans_[start];
    const auto found = std::ranges::find_if(plans, [&](const std::shared_ptr<const Plan>& plan) {
      return std::ranges::all_of(plan->inputs,
                                 [&](const Plan::Input& input) { return input.Accepts(frame[input.value]); });
    });
    if (found != plans.end()) {
      std::rotate(plans.begin(), found, found + 1);
      return plans.front();
    }
  }
  const auto live = [&](const Value& value) -> LiveValue {
    const Blob& blob = frame[value.id];
    if (!blob.is_tensor()) return {{}, &blob};
    return {InfoOf(blob.tensor()), &blob, ResidenceOf(blob.tensor()).device};
  };
  return Remember(start, MakePlan(planning_, schedule_, start, schedule_.DeviceFrom(start), live));
}

std::shared_ptr<const Plan> Program::Remember(int start, Plan plan) const {
  auto shared = std::make_shared<const Plan>(std::move(plan));
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Plan>>& plans = plans_[start];
  if (plans.size() == kPlansPerStart) plans.pop_back();
  plans.insert(plans.begin(), shared);
  return shared;
}

}  // namespace caffe2_lite
