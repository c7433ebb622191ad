#include "caffe2_lite/graph/axis_rule.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/operator/widen.h"

namespace caffe2_lite {

AxisContext::AxisContext(Runtime& runtime, const Node& node, const AxisTrials& trials,
                         std::span<const Track* const> inputs, std::span<Track> outputs, TraceSubnet trace)
    : runtime_(runtime), node_(node), trials_(trials), inputs_(inputs), outputs_(outputs), trace_(trace) {
  findings_.vouched.resize(inputs.size());
  findings_.ignored.resize(inputs.size());
  findings_.is_last.resize(outputs.size());
  findings_.is_given.resize(outputs.size());
}

int AxisContext::num_inputs() const { return node_.num_own_inputs(); }
bool AxisContext::HasOutput(int index) const { return index < num_outputs() && node_.outputs[index] != nullptr; }
const std::string& AxisContext::location() const { return node_.origin.location; }
const OperatorBase& AxisContext::Unwrapped() const { return *WithoutWidening(node_.op.get()); }

std::optional<int> AxisContext::AxisOf(int input) const {
  if (!HasInput(input) || Input(input).fact.form != AxisFact::Form::kAlong) return {};
  return Input(input).fact.axis;
}

PrepareContext AxisContext::Preparing(int trial) const {
  std::vector<Operand> operands(inputs_.size());
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (inputs_[i] == nullptr) continue;
    const Track& input = Input(i);
    const bool reads_value = node_.schema->ReadsValueOf(i);
    C2L_CHECK(trial < std::ssize(input.infos) && !(reads_value && input.values.empty()), "an input is not known");
    operands[i] = {&input.infos[trial], reads_value ? &input.values[trial] : nullptr};
  }
  return {runtime_, *node_.schema, std::move(operands), {node_.outputs.begin(), node_.outputs.end()}};
}

void AxisContext::KeepIf(int input, FunctionRef<bool(int)> apart) {
  if (const std::optional<int> axis = AxisOf(input); axis && apart(*axis)) KeepAs(input, Input(input).fact.outer);
}

void AxisContext::KeepExcept(int input, int64_t mixed_axis) {
  KeepIf(input, [&](int axis) { return axis != NormalizeAxis(mixed_axis, Input(input).rank()); });
}

void AxisContext::KeepAs(int input, int64_t outer) {
  if (!AxisOf(input) || Input(input).fact.padding) return;
  findings_.vouched[input] = true;
  findings_.outers.push_back(outer);
}

void AxisContext::KeepPadded(int input, bool passes_on) {
  if (!AxisOf(input)) return;
  findings_.vouched[input] = true;
  findings_.outers.push_back(Input(input).fact.outer);
  if (passes_on) findings_.padding = Input(input).fact.padding;
}

void AxisContext::TakeCounted(int input) {
  if (HasInput(input) && Input(input).fact.form == AxisFact::Form::kCounted) findings_.vouched[input] = true;
}

void AxisContext::SetOutput(int output, Track track) {
  outputs_[output] = std::move(track);
  findings_.is_given[output] = true;
}

std::vector<Track> AxisContext::Trace(const Net& subnet, std::vector<Track> parameters) {
  return trace_(subnet, std::move(parameters));
}

std::vector<TensorInfo> Grown(const TensorInfo& one, int axis, std::span<const int64_t> counts) {
  std::vector<TensorInfo> infos(counts.size(), one);
  for (size_t trial = 0; trial < counts.size(); ++trial) {
    infos[trial].shape[axis] = CheckedMul(one.shape[axis], counts[trial]);
  }
  return infos;
}

std::optional<int> GrowingAxis(std::span<const TensorInfo> infos, std::span<const int64_t> counts) {
  if (infos.size() != counts.size()) return {};
  const Shape& one = infos.front().shape;
  const auto axis = static_cast<int>(std::ranges::mismatch(one, infos.back().shape).in1 - one.begin());
  if (axis == std::ssize(one) || !std::ranges::equal(infos, Grown(infos.front(), axis, counts))) return {};
  return axis;
}

void KeepsFirstInput(AxisContext& ctx) { ctx.Keep(0); }

void KeepsEveryInput(AxisContext& ctx) {
  for (int i = 0; i < ctx.num_inputs(); ++i) ctx.Keep(i);
}

void ByRows(AxisContext& ctx) {
  for (int i = 0; i < ctx.num_inputs(); ++i) ctx.KeepExcept(i, -1);
}

AxisRule BySample(std::vector<int> inputs) {
  return [inputs = std::move(inputs)](AxisContext& ctx) {
    for (const int input : inputs) ctx.KeepIf(input, [](int axis) { return axis == 0; });
  };
}

}  // namespace caffe2_lite
