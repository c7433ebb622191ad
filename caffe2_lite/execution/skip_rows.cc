#include "caffe2_lite/execution/skip_rows.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/row_analysis.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/operator/randomness.h"
#include "caffe2_lite/operator/runtime.h"
#include "caffe2_lite/operator/state_writer.h"

namespace caffe2_lite {
namespace {

template <class Kind>
std::shared_ptr<const Kind> KernelOf(const Plan::Step& step) {
  return std::dynamic_pointer_cast<const Kind>(RowKernelOf(KernelForAllRows(step)));
}

// Adds to the needs of a group's rows. It is given the inputs of the step that runs it. As many bytes again, behind the
// needs, are its scratch memory.
using RowFinder = std::function<void(const RunContext&, std::span<RowNeed>)>;

// Writes zeros to the rows of an output that are not needed.
struct Clearing {
  void operator()(const RunContext& run, const RowSet& needed) const {
    const int64_t length = what.sample_rows > 0 ? what.sample_rows : needed.rows();
    for (int64_t sample = 0; sample * length < needed.rows(); ++sample) {
      std::byte* const first = run.Out<std::byte>(what.output) + sample * length * row_bytes;
      const RowSet rows = needed.OfSample(sample, length);
      const RowSet::Range range = what.sample_rows > 0 ? rows.Hull() : RowSet::Range{0, length};
      for (int64_t row = range.begin, end = 0; row < range.end; row = end) {
        end = rows.RunEnd(row);
        if (!rows.Has(row)) std::memset(first + row * row_bytes, 0, (end - row) * row_bytes);
      }
    }
  }

  RowAnalysis::Clearing what;
  int64_t row_bytes;
};

// A step of which only some rows are needed.
struct PartialStep {
  void operator()(const RunContext& run) const {
    const std::span needs(reinterpret_cast<RowNeed*>(run.scratch + needs_offset), rows);
    if (!finders.empty()) std::ranges::fill(needs, RowNeed::kNone);
    for (const RowFinder& find : finders) find(run, needs);
    const RowSet needed(needs, least);
    if (needed.HasAll()) return all_rows(run);
    if (layer != nullptr) {
      layer->RunRows(run, needed);
    } else if (attention != nullptr) {
      const RowSet keys(needs, RowNeed::kKey);
      attention->RunRows(run, needed, lacks_keys && !keys.HasAll() ? &keys : nullptr, key_bound);
    } else {
      try {
        all_rows(run);
      } catch (const Error&) {
        throw RowsMissing();  // It may be the fault of what the other rows hold.
      }
    }
    for (const Clearing& clearing : clearings) clearing(run, needed);
  }

  Kernel all_rows;
  std::shared_ptr<const LayerKernel> layer;
  std::shared_ptr<const AttentionKernel> attention;
  int64_t rows;
  size_t needs_offset;  // From the step's scratch memory, in the same arena.
  RowNeed least;
  std::vector<Clearing> clearings = {};
  bool lacks_keys = false;
  ElementBound key_bound = {};
  std::vector<RowFinder> finders = {};  // The first step of a group has them.
};

// Makes the steps of one group partial.
class GroupEditor {
 public:
  // The steps before the first mask has been computed stay as they are.
  GroupEditor(Runtime& runtime, Plan& plan, const RowAnalysis& analysis, int group, std::vector<int> members)
      : runtime_(runtime), plan_(plan), found_(analysis.steps), group_(analysis.groups[group]) {
    const auto first = std::ranges::find_if(members, [&](int index) { return found_[index].attends_by_row; });
    if (first != members.end()) {
      first_attention_ = *first;
      first_partial_ = found_[*first].writers[AttentionKernel::kMask] + 1;
    }
    std::erase_if(members, [&](int index) { return index < first_partial_; });
    members_ = std::move(members);
  }

  void Apply() {
    if (std::ranges::none_of(members_, [&](int index) { return RowKernelOf(plan_.steps[index].kernel) != nullptr; }))
      return;
    const size_t needs = RoundUp(static_cast<int64_t>(plan_.arena_bytes), kAlignment);
    plan_.arena_bytes = needs + RoundUp(2 * group_.rows, kAlignment);
    std::vector<PartialStep> partials;
    partials.reserve(members_.size());
    for (const int index : members_) partials.push_back(MakePartial(index, needs));
    const auto is_bounded = [](const PartialStep& step) { return !step.lacks_keys || step.key_bound; };
    partials[0].finders = MakeFinders(plan_.steps[members_[0]], std::ranges::all_of(partials, is_bounded));
    for (size_t i = 0; i < partials.size(); ++i) plan_.steps[members_[i]].kernel = std::move(partials[i]);
  }

 private:
  PartialStep MakePartial(int index, size_t needs) const {
    const Plan::Step& step = plan_.steps[index];
    const RowAnalysis::Step& found = found_[index];
    PartialStep partial = {.all_rows = step.kernel,
                           .layer = KernelOf<LayerKernel>(step),
                           .attention = KernelOf<AttentionKernel>(step),
                           .rows = group_.rows,
                           .needs_offset = needs - step.scratch,
                           .least = found.demand->least};
    for (const RowAnalysis::Clearing& clearing : found.clearings) {
      const TensorInfo& result = *plan_.operand_infos[step.first_operand + step.num_inputs + clearing.output];
      partial.clearings.push_back({clearing, static_cast<int64_t>(ByteSize(result.dtype, result.shape)) / group_.rows});
    }
    if (!found.attends_by_row) return partial;
    const auto is_partial = [&](int writer) { return writer >= first_partial_ && found_[writer].demand; };
    const int keys = found.writers[AttentionKernel::kKey];
    if (keys >= 0 && found_[keys].demand) {
      if (const auto layer = KernelOf<LayerKernel>(plan_.steps[keys]))
        partial.key_bound = layer->Bound(*plan_.steps[keys].node);
    }
    // Keys that came before the mask are all there, but with a bound the others need not be read.
    partial.lacks_keys = is_partial(keys) || is_partial(found.writers[AttentionKernel::kValue]) || partial.key_bound;
    return partial;
  }

  std::vector<RowFinder> MakeFinders(Plan::Step& runner, bool bounded) {
    std::vector<RowFinder> finders;
    for (const int index : group_.sinks) {
      const Plan::Step& sink = plan_.steps[index];
      if (const auto filter = KernelOf<FilterKernel>(sink)) {
        finders.emplace_back(
            [filter, flags = LendInput(sink, FilterKernel::kFlags, runner)](
                const RunContext& run, std::span<RowNeed> needs) { filter->AddResults(run.In(flags), needs); });
      } else {
        finders.push_back(FindPicked(sink));
      }
    }
    if (first_attention_ < 0) return finders;
    const Plan::Step& step = plan_.steps[first_attention_];
    finders.emplace_back([attention = KernelOf<AttentionKernel>(step),
                          mask = LendInput(step, AttentionKernel::kMask, runner),
                          bounded](const RunContext& run, std::span<RowNeed> needs) {
      attention->AddKeys(run.In(mask), bounded, needs,
                         {reinterpret_cast<uint8_t*>(needs.data() + needs.size()), needs.size()});
    });
    return finders;
  }

  // Gives `runner` one more input, and returns its index.
  int LendInput(const Plan::Step& owner, int input, Plan::Step& runner) {
    std::vector<size_t> sources(runner.num_inputs + runner.num_outputs);
    std::iota(sources.begin(), sources.end(), runner.first_operand);
    sources.insert(sources.begin() + runner.num_inputs, owner.first_operand + input);
    runner.first_operand = plan_.operands.size();
    for (const size_t source : sources) {
      plan_.operands.push_back(plan_.operands[source]);
      plan_.operand_infos.push_back(plan_.operand_infos[source]);
    }
    return runner.num_inputs++;
  }

  RowFinder FindPicked(const Plan::Step& sink) const {
    const Shape& shape = plan_.operand_infos[sink.first_operand]->shape;
    const int axis = *PickedAxis(plan_, sink);
    return [picked = PickedPositions(*sink.node, shape, axis), length = shape[axis]](const RunContext& /*run*/,
                                                                                     std::span<RowNeed> needs) {
      for (int64_t first = 0; first < std::ssize(needs); first += length) {
        for (const int64_t position : picked) needs[first + position] = RowNeed::kResult;
      }
    };
  }

  // The node is made to pick from the numbers of the positions.
  std::vector<int64_t> PickedPositions(const Node& node, const Shape& shape, int axis) const {
    Shape line(shape.size(), 1);
    line[axis] = shape[axis];
    std::vector<int64_t> all(shape[axis]);
    std::iota(all.begin(), all.end(), 0);
    const Blob numbers = Tensor::FromValues(line, all);
    std::vector<const Blob*> inputs = {&numbers};
    for (size_t i = 1; i < node.inputs.size(); ++i)
      inputs.push_back(node.inputs[i] != nullptr ? &*node.inputs[i]->constant : nullptr);
    try {
      Caller caller(runtime_);
      return ToInt64s(Evaluate(runtime_, node, inputs, caller)[0].tensor());
    } catch (const Error&) {
      return all;  // The step will fail too, and describe its own inputs.
    }
  }

  Runtime& runtime_;
  Plan& plan_;
  const std::vector<RowAnalysis::Step>& found_;
  const RowAnalysis::Group& group_;
  int first_attention_ = -1;
  int first_partial_ = 0;
  std::vector<int> members_;
};

bool CanRunTwice(const Plan::Step& step) {
  const Node& node = *step.node;
  return !node.schema->is_custom() && !WritesState(*node.op) && !IsRandom(node.type(), node.args);
}

}  // namespace

void SkipUnreadRows(Runtime& runtime, Plan& plan) {
  if (!runtime.optimize || plan.device != nullptr) return;
  const auto attends = [](const Plan::Step& step) { return KernelOf<AttentionKernel>(step) != nullptr; };
  if (std::ranges::none_of(plan.steps, attends)) return;
  const RowAnalysis analysis = AnalyzeRows(plan);
  if (analysis.steps.empty() || !std::ranges::all_of(plan.steps, CanRunTwice)) return;
  std::vector<std::vector<int>> members(analysis.groups.size());
  for (int index = 0; index < std::ssize(analysis.steps); ++index) {
    if (const auto& demand = analysis.steps[index].demand) members[demand->group].push_back(index);
  }
  for (int group = 0; group < std::ssize(members); ++group)
    GroupEditor(runtime, plan, analysis, group, std::move(members[group])).Apply();
}

const Kernel& KernelForAllRows(const Plan::Step& step) {
  const auto* const partial = step.kernel.target<PartialStep>();
  return partial != nullptr ? partial->all_rows : step.kernel;
}

}  // namespace caffe2_lite
