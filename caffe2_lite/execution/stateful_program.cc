#include "caffe2_lite/execution/stateful_program.h"

#include <glog/logging.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "caffe2_lite/execution/open_plan.h"
#include "caffe2_lite/execution/optimize.h"
#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/operator/state_writer.h"

namespace caffe2_lite {
namespace {

constexpr size_t kMaxPlans = 16;

std::vector<State> Compile(const GraphRequest& request, FunctionRef<std::vector<State>(Graph&)> keep_in_place,
                           Graph& graph) {
  BuildGraph(request, graph);
  Optimize(graph);
  std::vector<State> states = keep_in_place(graph);
  graph.Sweep();
  for (const Node& node : graph.nodes()) SubnetCompiler::CompileFor(graph.runtime(), node);
  return states;
}

}  // namespace

struct StatefulProgram::BoundPlan {
  std::shared_ptr<const OpenPlan> plan;
  std::unique_ptr<Preparation> preparation;
};

StatefulProgram::StatefulProgram(Runtime& runtime, const GraphRequest& request,
                                 FunctionRef<std::vector<State>(Graph&)> keep_in_place)
    : graph_(runtime), states_(Compile(request, keep_in_place, graph_)), schedule_(graph_), planning_(&runtime) {}

std::optional<std::vector<Blob>> StatefulProgram::Run(std::span<const Blob* const> feeds, Caller& caller) const {
  BoundPlan bound;
  try {
    bound = Bind(feeds, caller);
  } catch (const Error& error) {
    VLOG(1) << "the state is not updated in place: " << error.what();
    return {};
  }
  try {
    return bound.plan->Run(*bound.preparation, caller);
  } catch (const NotInPlace&) {
    // The new positions are given back, and a scatter that has run will write the same again.
    return {};
  }
}

StatefulProgram::BoundPlan StatefulProgram::Bind(std::span<const Blob* const> feeds, Caller& caller) const {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<const OpenPlan>> plans = plans_;
  lock.unlock();
  for (const std::shared_ptr<const OpenPlan>& plan : plans) {
    if (std::unique_ptr<Preparation> preparation = plan->Bind(feeds, caller)) {
      if (plan != plans.front()) Remember(plan, plan);
      return {plan, std::move(preparation)};
    }
  }

  const OpenPlan::Source source = {planning_, graph_, schedule_, states_};
  const auto make = [&](const std::shared_ptr<const OpenPlan>& earlier) {
    BoundPlan bound = {std::make_shared<const OpenPlan>(source, feeds, earlier.get(), caller), nullptr};
    bound.preparation = bound.plan->Bind(feeds, caller);
    C2L_CHECK(bound.preparation != nullptr, "the Plan does not hold for its own call");
    Remember(bound.plan, earlier);
    return bound;
  };
  const auto earlier = std::ranges::find_if(plans, [&](const auto& plan) { return plan->IsAtAnotherLength(feeds); });
  try {
    if (earlier != plans.end()) return make(*earlier);
  } catch (const Error& error) {
    VLOG(1) << "each length needs a Plan: " << error.what();
  }
  return make(nullptr);
}

void StatefulProgram::Remember(const std::shared_ptr<const OpenPlan>& plan,
                               const std::shared_ptr<const OpenPlan>& replaced) const {
  const std::scoped_lock lock(mutex_);
  std::erase(plans_, replaced);
  if (plans_.size() == kMaxPlans) plans_.pop_back();
  plans_.insert(plans_.begin(), plan);
}

}  // namespace caffe2_lite
