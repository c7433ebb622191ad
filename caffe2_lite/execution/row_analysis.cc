#include "caffe2_lite/execution/row_analysis.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>
#include <variant>

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite {
namespace {

using Demand = RowAnalysis::Demand;

// Some bytes at one of a Plan's bases.
struct Extent {
  Extent(const Plan::Address& address, const TensorInfo& info)
      : base(address.base), begin(address.offset), end(begin + ByteSize(info.dtype, info.shape)) {}

  bool operator==(const Extent&) const = default;
  bool Overlaps(const Extent& other) const { return base == other.base && begin < other.end && other.begin < end; }
  bool Covers(const Extent& other) const { return base == other.base && begin <= other.begin && other.end <= end; }

  int base;
  size_t begin;
  size_t end;
};

// What a reader does with the rows that it does not need.
enum class OtherRows : uint8_t { kIgnored, kComputedOn, kReadInGaps, kMultipliedByZero };

struct Reading {
  std::optional<Demand> demand = {};
  OtherRows others = OtherRows::kIgnored;
  int64_t sample_rows = 0;
};

// A read whose writer has not been reached yet.
struct PendingRead {
  Extent extent;
  Reading reading = {};
  int* writer = nullptr;
};

const FilterKernel* AsFilter(const Plan::Step& step) {
  return dynamic_cast<const FilterKernel*>(RowKernelOf(step.kernel).get());
}

// The number of first axes along which the node treats each position of an input alone, if its Schema tells.
std::optional<int> LeadingAxesLeftAlone(const Node& node, int input, int rank) {
  const Schema& schema = *node.schema;
  if (schema.is_elementwise()) return rank;
  if (rank == 0 || (input > 0 && !schema.is_variadic())) return {};
  if (schema.row_args(node)) return rank - 1;
  const std::optional<NamedAxes> named = schema.named_axes(node);
  if (!named) return {};
  const Shape* const list = std::get_if<Shape>(&named->axes);
  if (list == nullptr) return NormalizeAxis(std::get<int64_t>(named->axes), rank);
  int first = list->empty() ? 0 : rank;
  for (const int64_t axis : *list) first = std::min(first, NormalizeAxis(axis, rank));
  return first;
}

class Analyzer {
 public:
  explicit Analyzer(const Plan& plan) : plan_(plan) { result_.steps.resize(plan.steps.size()); }

  RowAnalysis Run() {
    for (const Plan::Output& output : plan_.outputs) {
      if (IsWritten(output.address)) pending_.push_back({{output.address, output.info}});
    }
    for (int index = static_cast<int>(plan_.steps.size()); index-- > 0;) {
      CheckInterrupt();
      Write(index);
      Read(index);
    }
    for (RowAnalysis::Step& step : result_.steps) {
      if (step.demand) step.demand->group = Root(step.demand->group);
    }
    return std::move(result_);
  }

 private:
  // Whether some step may write there.
  bool IsWritten(const Plan::Address& address) const {
    return address.base == Plan::kArenaBase || address.base >= plan_.BufferBase(0);
  }
  const TensorInfo* Info(const Plan::Step& step, int operand) const {
    return plan_.operand_infos[step.first_operand + operand];
  }
  const Plan::Address& AddressOf(const Plan::Step& step, int operand) const {
    return plan_.operands[step.first_operand + operand];
  }

  int Root(int group) {
    while (parents_[group] != group) group = parents_[group] = parents_[parents_[group]];
    return group;
  }

  Demand AddGroup(int64_t rows, int sink) {
    result_.groups.push_back({rows, {sink}});
    return {parents_.emplace_back(static_cast<int>(parents_.size())), RowNeed::kResult};
  }

  std::optional<Demand> Merge(const std::optional<Demand>& a, const std::optional<Demand>& b) {
    if (!a || !b || result_.groups[a->group].rows != result_.groups[b->group].rows) return {};
    const int root = Root(a->group);
    if (const int other = Root(b->group); other != root) {
      std::ranges::copy(std::exchange(result_.groups[other].sinks, {}), std::back_inserter(result_.groups[root].sinks));
      parents_[other] = root;
    }
    return Demand{root, std::min(a->least, b->least)};
  }

  // Settles the reads of the step's results. One that takes only a part, or more than this step writes, takes all rows.
  void Write(int index) {
    const Plan::Step& step = plan_.steps[index];
    RowAnalysis::Step& found = result_.steps[index];
    bool is_read = false;
    for (int operand = step.num_inputs; operand < step.num_inputs + step.num_outputs; ++operand) {
      if (Info(step, operand) == nullptr) continue;
      const Extent written(AddressOf(step, operand), *Info(step, operand));
      for (PendingRead& read : pending_) {
        if (!written.Overlaps(read.extent)) continue;
        if (read.writer != nullptr) *std::exchange(read.writer, nullptr) = index;
        if (written != read.extent) read.reading = {};
        found.demand = std::exchange(is_read, true) ? Merge(found.demand, read.reading.demand) : read.reading.demand;
        AddClearing(step, operand - step.num_inputs, read.reading, found);
      }
      std::erase_if(pending_, [&](const PendingRead& read) { return written.Covers(read.extent); });
    }
  }

  // A step that computes on all rows leaves numbers in the others, and one that skips them leaves whatever was there.
  static void AddClearing(const Plan::Step& step, int output, const Reading& reading, RowAnalysis::Step& found) {
    if (!found.demand || reading.others == OtherRows::kIgnored) return;
    if (reading.others == OtherRows::kComputedOn && RowKernelOf(step.kernel) == nullptr) return;
    const RowAnalysis::Clearing clearing = {output, reading.sample_rows};
    if (std::ranges::count(found.clearings, clearing) == 0) found.clearings.push_back(clearing);
  }

  void Read(int index) {
    const Plan::Step& step = plan_.steps[index];
    RowAnalysis::Step& found = result_.steps[index];
    std::vector<Reading> readings(step.num_inputs);
    if (found.demand && !PassRows(step, found, readings)) found.demand.reset();
    if (const std::optional<int> axis = PickedAxis(plan_, step); axis && !found.demand) {
      readings[0] = {AddGroup(NumElements(ShapeView(Info(step, 0)->shape).first(*axis + 1)), index)};
    } else if (const FilterKernel* filter = AsFilter(step);
               filter != nullptr && !IsWritten(AddressOf(step, FilterKernel::kFlags))) {
      readings[FilterKernel::kData] = {AddGroup(filter->rows(), index), OtherRows::kMultipliedByZero};
    }
    for (int input = 0; input < step.num_inputs; ++input) {
      if (!IsWritten(AddressOf(step, input))) continue;
      pending_.push_back({{AddressOf(step, input), *Info(step, input)},
                          readings[input],
                          input < std::ssize(found.writers) ? &found.writers[input] : nullptr});
    }
  }

  // Passes the demand on a step's result to its inputs, and returns whether it can.
  bool PassRows(const Plan::Step& step, RowAnalysis::Step& found, std::span<Reading> readings) const {
    const Demand demand = *found.demand;
    const int64_t rows = result_.groups[demand.group].rows;
    const RowKernel* const kernel = RowKernelOf(step.kernel).get();
    if (const auto* const layer = dynamic_cast<const LayerKernel*>(kernel)) {
      if (!layer->WorksBy(rows)) return false;
      for (int input = 0; input < step.num_inputs; ++input) {
        if (layer->ReadsByRow(input)) readings[input] = {demand};
      }
      return true;
    }
    if (const auto* const attention = dynamic_cast<const AttentionKernel*>(kernel)) {
      using enum AttentionKernel::Input;
      if (!attention->WorksBy(rows)) return false;
      for (const int input : {kQuery, kKey, kValue}) {
        if (!attention->ReadsByRow(input, rows)) continue;
        readings[input] = {Demand{demand.group, input == kQuery ? demand.least : RowNeed::kKey}, OtherRows::kReadInGaps,
                           attention->sample_rows()};
        found.attends_by_row |= input != kQuery;
      }
      return true;
    }
    bool passes = false;
    for (int input = 0; input < step.num_inputs; ++input) {
      if (!ComputesByRow(step, input, rows)) continue;
      readings[input] = {demand, OtherRows::kComputedOn};
      passes = true;
    }
    return passes;
  }

  // Whether the Schema says that a row of each result takes only the same row of this input.
  bool ComputesByRow(const Plan::Step& step, int input, int64_t rows) const {
    const TensorInfo* const x = Info(step, input);
    if (x == nullptr || x->dtype != DType::kFloat32 || x->size() == 0) return false;
    const std::optional<int> untouched = LeadingAxesLeftAlone(*step.node, input, x->rank());
    for (int operand = step.num_inputs; operand < step.num_inputs + step.num_outputs; ++operand) {
      const TensorInfo* const y = Info(step, operand);
      if (y == nullptr) continue;
      if (y->dtype != DType::kFloat32 || !untouched) return false;
      if (step.node->schema->is_elementwise() && x->size() == y->size()) continue;
      if (x->rank() != y->rank()) return false;
      const auto stretched = std::mismatch(x->shape.begin(), x->shape.begin() + *untouched, y->shape.begin()).first;
      if (NumElements(ShapeView(x->shape.begin(), stretched)) % rows != 0) return false;
    }
    return true;
  }

  const Plan& plan_;
  RowAnalysis result_;
  std::vector<int> parents_;  // For each group, itself or one into which it has been merged.
  std::vector<PendingRead> pending_;
};

}  // namespace

RowAnalysis AnalyzeRows(const Plan& plan) {
  const auto is_sink = [&](const Plan::Step& step) { return PickedAxis(plan, step) || AsFilter(step) != nullptr; };
  return std::ranges::any_of(plan.steps, is_sink) ? Analyzer(plan).Run() : RowAnalysis();
}

std::optional<int> PickedAxis(const Plan& plan, const Plan::Step& step) {
  const auto is_constant = [](const Value* input) { return input == nullptr || input->constant; };
  const Node& node = *step.node;
  const std::optional<int64_t> named = node.schema->picked_axis(node);
  if (!named || !std::ranges::all_of(node.inputs | std::views::drop(1), is_constant)) return {};
  const TensorInfo& x = *plan.operand_infos[step.first_operand];
  const int axis = NormalizeAxis(*named, x.rank());
  return x.dtype == DType::kFloat32 && x.size() > 0 && axis < x.rank() - 1 && x.shape[axis] > 1 ? std::optional(axis)
                                                                                                : std::nullopt;
}

}  // namespace caffe2_lite
