#include "caffe2_lite/execution/open_plan.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <optional>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/execution/planner.h"
#include "caffe2_lite/memory/growing_tensor.h"
#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {
namespace {

bool AreSame(const Tensor* a, const Tensor* b) {
  return a != nullptr && b != nullptr ? HaveSameElements(*a, *b) : a == b;
}

}  // namespace

OpenPlan::OpenPlan(const Source& source, std::span<const Blob* const> feeds, const OpenPlan* earlier, Caller& caller)
    : source_(source),
      is_read_while_preparing_(source.graph.values().size()),
      changes_(source.graph.values().size(), Change::kNone),
      is_needed_(source.graph.values().size()),
      is_unchecked_(source.graph.values().size()),
      preparation_(source.runtime, source.schedule) {
  const Schedule& schedule = source.schedule;
  for (const Schedule::Port& port : schedule.ports) {
    if (port.is_read_while_preparing) is_read_while_preparing_[port.value->id] = true;
  }
  AddFeeds(feeds, preparation_);
  for (int position = 0; position < schedule.size(); ++position) preparation_.Prepare(position, caller);
  FindChanges(earlier);
  for (int position = 0; position < schedule.size(); ++position) roles_.push_back(RoleOf(position));
  FindNeeded();
  for (int position = 0; position < schedule.size(); ++position) {
    if (roles_[position] != Role::kClosed) open_.push_back(position);
  }
  MakeClosedPlan();
  FindUnchecked();
}

void OpenPlan::AddFeeds(std::span<const Blob* const> feeds, Preparation& preparation) const {
  for (const Value* feed : source_.graph.feeds()) {
    preparation.AddFeed(*feed, feeds[feed->id]->tensor(), is_read_while_preparing_[feed->id]);
  }
}

void OpenPlan::FindChanges(const OpenPlan* earlier) {
  for (int value = 0; earlier != nullptr && value < std::ssize(changes_); ++value) {
    const Preparation::Entry& now = preparation_[value];
    const Preparation::Entry& then = earlier->preparation_[value];
    if (now.info == nullptr) continue;
    const Change change = *now.info != *then.info           ? Change::kShape
                          : !AreSame(now.known, then.known) ? Change::kElements
                                                            : Change::kNone;
    changes_[value] = std::max(change, earlier->changes_[value]);
  }
  for (const State& state : source_.states) {
    if (!state.grows()) continue;
    changes_[state.feed->id] = changes_[state.result->id] = changes_[state.buffer->id] = Change::kShape;
  }
  for (const Schedule::Entry& entry : source_.schedule.entries) {
    if (!entry.writes_state) continue;
    const Node& writer = *entry.node;
    changes_[writer.output().id] = changes_[writer.input(0).id];
    // Else nearly every node would be open.
    C2L_CHECK(changes_[writer.input(1).id] != Change::kShape, writer.origin.location, " gets another number of tokens");
  }
}

OpenPlan::Role OpenPlan::RoleOf(int position) const {
  const Schedule::Entry& entry = source_.schedule.entries[position];
  const auto change_of = [&](const Value* value) { return value != nullptr ? changes_[value->id] : Change::kNone; };
  const bool is_known = preparation_.IsKnown(*entry.node);
  const auto opens = [&](const Schedule::Port& input) {
    const Change change = change_of(input.value);
    return change == Change::kShape || (change == Change::kElements && (input.is_read_while_preparing || is_known));
  };
  const bool keeps_outputs =
      std::ranges::all_of(entry.node->outputs, [&](const Value* output) { return change_of(output) == Change::kNone; });
  if (keeps_outputs && std::ranges::none_of(source_.schedule.InputsOf(entry), opens)) return Role::kClosed;
  const bool is_step = !is_known && preparation_.PreparedAt(position).kernel && (keeps_outputs || entry.writes_state);
  return is_step ? Role::kOpenStep : Role::kShapeOnly;
}

// Goes backwards from the fetches. What a node needs that runs before the Plan must also run before it.
void OpenPlan::FindNeeded() {
  std::vector<bool> is_needed_before(is_needed_.size());
  std::vector<bool> is_supplied(is_needed_.size());
  for (const Value* fetch : source_.graph.fetches()) is_needed_[fetch->id] = true;
  for (const State& state : source_.states) {
    if (!state.grows()) continue;
    is_needed_[state.result->id] = false;
    is_supplied[state.buffer->id] = true;
  }
  for (int position = source_.schedule.size() - 1; position >= 0; --position) {
    const Schedule::Entry& entry = source_.schedule.entries[position];
    const Node& node = *entry.node;
    const auto has_output_among = [&](const std::vector<bool>& values) {
      return std::ranges::any_of(node.outputs, [&](const Value* output) { return output && values[output->id]; });
    };
    Role& role = roles_[position];
    if (!entry.writes_state && !has_output_among(is_needed_)) continue;
    if (has_output_among(is_supplied) || (role == Role::kClosed && preparation_.IsKnown(node))) continue;
    if (role == Role::kShapeOnly || has_output_among(is_needed_before)) role = Role::kBefore;
    C2L_CHECK(role != Role::kBefore || !entry.writes_state, node.origin.location, " would have to run before the Plan");
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == nullptr || !ReadsElements(preparation_.PreparedAt(position), i)) continue;
      is_needed_[node.inputs[i]->id] = true;
      if (role == Role::kBefore) is_needed_before[node.inputs[i]->id] = true;
    }
  }
  for (const State& state : source_.states) {
    C2L_CHECK(!state.grows() || !is_needed_[state.feed->id], "an operator reads ", Quoted(state.feed->name),
              " as a dense tensor");
  }
}

void OpenPlan::MakeClosedPlan() {
  std::vector<bool> is_left_out(roles_.size());
  for (const int position : open_) is_left_out[position] = roles_[position] != Role::kOpenStep;
  std::deque<Blob> known;
  const auto live = [&](const Value& value) {
    const Preparation::Entry& settled = preparation_[value.id];
    if (settled.known == nullptr) return LiveValue{*settled.info};
    return LiveValue{.info = *settled.info,
                     .blob = &known.emplace_back(*settled.known),
                     .is_fixed = !value.fed && changes_[value.id] == Change::kNone};
  };
  plan_ = MakePlanWithout(source_.runtime, source_.schedule, is_left_out, live);
  C2L_CHECK(plan_.end == source_.schedule.size(), "the net needs more than one Plan");
  for (const Plan::Address& operand : plan_.operands) {
    const int input = operand.base - Plan::InputBase(0);
    C2L_CHECK(input < 0 || input >= std::ssize(plan_.inputs) || is_needed_[plan_.inputs[input].value],
              "the Plan reads a value that has only a shape");
  }
  auto next = plan_.steps.begin();
  for (const int position : open_) {
    const auto step =
        std::ranges::find(next, plan_.steps.end(), source_.schedule.entries[position].node, &Plan::Step::node);
    if (step == plan_.steps.end()) continue;
    open_steps_.push_back({static_cast<size_t>(step - plan_.steps.begin()), position});
    next = step;
  }
}

// A value that changes, and that only open nodes read, may as well change its shape.
void OpenPlan::FindUnchecked() {
  std::vector<bool> has_closed_reader(changes_.size());
  for (int position = 0; position < source_.schedule.size(); ++position) {
    for (const Value* input : source_.schedule.entries[position].node->inputs) {
      if (input != nullptr && roles_[position] == Role::kClosed) has_closed_reader[input->id] = true;
    }
  }
  for (size_t value = 0; value < changes_.size(); ++value) {
    is_unchecked_[value] =
        changes_[value] == Change::kShape || (changes_[value] == Change::kElements && !has_closed_reader[value]);
  }
}

bool OpenPlan::IsAtAnotherLength(std::span<const Blob* const> feeds) const {
  std::optional<int64_t> difference;
  for (const Value* feed : source_.graph.feeds()) {
    const TensorInfo& own = *preparation_[feed->id].info;
    const Tensor& given = feeds[feed->id]->tensor();
    if (given.dtype() != own.dtype || given.rank() != own.rank()) return false;
    for (int axis = 0; axis < own.rank(); ++axis) {
      const int64_t longer_by = given.shape()[axis] - own.shape[axis];
      if (longer_by != 0 && longer_by != difference.value_or(longer_by)) return false;
      if (longer_by != 0) difference = longer_by;
    }
  }
  return true;
}

bool OpenPlan::ValueHolds(int value, const Preparation& bound) const {
  const Change change = changes_[value];
  const Preparation::Entry& planned = preparation_[value];
  if (is_unchecked_[value]) return true;
  return *bound[value].info == *planned.info &&
         (change == Change::kElements || planned.known == nullptr || AreSame(bound[value].known, planned.known));
}

bool OpenPlan::NodeHolds(int position, const Preparation& bound) const {
  for (const Schedule::Port& output : source_.schedule.OutputsOf(source_.schedule.entries[position])) {
    if (output.value != nullptr && !ValueHolds(output.id, bound)) return false;
  }
  if (roles_[position] != Role::kOpenStep) return true;
  const Prepared& now = bound.PreparedAt(position);
  const Prepared& planned = preparation_.PreparedAt(position);
  return now.kernel && now.absorbed_inputs == planned.absorbed_inputs && now.in_place_inputs == planned.in_place_inputs;
}

std::unique_ptr<Preparation> OpenPlan::Bind(std::span<const Blob* const> feeds, Caller& caller) const {
  auto bound = std::make_unique<Preparation>(source_.runtime, source_.schedule, &preparation_);
  AddFeeds(feeds, *bound);
  for (const Value* feed : source_.graph.feeds()) {
    if (!ValueHolds(feed->id, *bound)) return nullptr;
    if (is_needed_[feed->id]) bound->Supply(*feed, feeds[feed->id]->tensor());
  }
  for (const int position : open_) {
    bound->Prepare(position, caller);
    if (!NodeHolds(position, *bound)) return nullptr;
  }
  for (const int position : open_) {
    if (roles_[position] == Role::kBefore && !bound->Run(position, caller)) return nullptr;
  }
  std::vector<Growth> growths;
  growths.reserve(source_.states.size());
  for (const State& state : source_.states) {
    if (!state.grows()) continue;
    const Shape& shape = (*bound)[state.result->id].info->shape;
    const int axis = NormalizeAxis(state.axis, static_cast<int>(shape.size()));
    growths.push_back({&feeds[state.feed->id]->tensor(), axis, shape[axis], (*bound)[state.buffer->id].info->dtype});
  }
  std::vector<GrownTensor> grown = Grow(growths);
  auto next = grown.begin();
  for (const State& state : source_.states) {
    if (!state.grows()) continue;
    bound->Supply(*state.result, std::move(next->tensor));
    bound->Supply(*state.buffer, std::move(next++->buffer));
  }
  return bound;
}

std::vector<Blob> OpenPlan::Run(Preparation& bound, Caller& caller) const {
  // The open steps have their scratch memory behind the arena.
  const size_t scratch = RoundUp(static_cast<int64_t>(plan_.arena_bytes), kAlignment);
  size_t bytes = scratch;
  for (const OpenStep& open : open_steps_)
    bytes = std::max(bytes, scratch + bound.PreparedAt(open.position).scratch_bytes);
  SmallBuffer<void*> bases(plan_.num_bases());
  bases[Plan::kArenaBase] = caller.arena().Get(bytes);
  for (size_t i = 0; i < plan_.inputs.size(); ++i) {
    // Asking for the address of a growing tensor would make a dense copy.
    const int value = plan_.inputs[i].value;
    bases[Plan::InputBase(i)] = is_needed_[value] ? const_cast<void*>(bound[value].elements->raw_data()) : nullptr;
  }
  const std::vector<Tensor> buffers = plan_.AllocateOnHost(bases.span());

  const auto run = [&](std::span<const Plan::Step> steps) {
    plan_.Run(steps, bases.span(), caller.threads(), nullptr, caller.profile);
  };
  size_t done = 0;
  for (const auto [index, position] : open_steps_) {
    run(std::span(plan_.steps).subspan(done, index - done));
    const Plan::Step& planned = plan_.steps[index];
    const Plan::Step step = {std::cref(bound.PreparedAt(position).kernel),
                             planned.node,
                             planned.kind,
                             scratch,
                             planned.first_operand,
                             planned.num_inputs,
                             planned.num_outputs};
    run({&step, 1});
    done = index + 1;
  }
  run(std::span(plan_.steps).subspan(done));

  for (const State& state : source_.states) {
    if (state.grows()) FinishGrowing(*bound[state.result->id].elements);
  }
  for (const Plan::Output& output : plan_.outputs) {
    const auto input = [&](int value) -> const Tensor& { return *bound[value].elements; };
    bound.Supply(source_.graph.values()[output.value], plan_.TensorOf(output, buffers, input));
  }
  std::vector<Blob> results;
  results.reserve(source_.graph.fetches().size());
  for (const Value* fetch : source_.graph.fetches()) {
    results.push_back(fetch->constant ? *fetch->constant : Blob(*bound[fetch->id].elements));
  }
  return results;
}

}  // namespace caffe2_lite
