// What an operator's axis rule works with. See execution/axis_analysis.h for the question that the rules answer.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/operator/schema.h"

namespace caffe2_lite {

struct Net;

// How a blob depends on the positions, which are the rows of a batch or the steps of a sequence.
struct AxisFact {
  enum class Form : uint8_t {
    kSame,     // Neither they nor their number change it.
    kAlong,    // Each has its own part of `axis`, which is [outer, position, the rest].
    kLast,     // It belongs to the last one.
    kCounted,  // It follows from their number alone, as a shape or a Range does.
    kMixed,
  };

  bool IsAlong(int which) const { return form == Form::kAlong && axis == which; }
  bool operator==(const AxisFact&) const = default;

  Form form = Form::kSame;
  int axis = 0;
  int64_t outer = 1;
  // If set, each position's part of the last axis ends in this, up to a length that depends on the others.
  std::optional<std::string> padding = {};
  // Where the first operator stands that mixes positions or hides the blob's shape, and the first through which a
  // position depends on earlier ones. Empty if there is none.
  std::string mixer = {};
  std::string looks_back = {};
};

struct AxisTrials {
  std::vector<int64_t> counts;  // Of positions, rising from 1 to more than 1.
  // The model was exported for one position. So sizes that it states as constants count as growing where they must.
  bool stretches = false;
};

// A blob in each trial of the analysis. The first trial has one position.
struct Track {
  AxisFact fact = {};
  std::vector<TensorInfo> infos = {};  // Up to the first trial for which it cannot be told.
  std::vector<Tensor> values = {};     // For every trial, or none.

  const Shape& shape() const { return infos[0].shape; }
  int rank() const { return infos[0].rank(); }
};

// A rule vouches for each input that depends on the positions, or else the operator counts as mixing them. It need not
// say where the axis goes: the analysis finds the one axis of each output that grows in step with the positions, and an
// output with none, or with two, is mixed. So `Keep(0)` is the whole rule of Transpose, and of ReduceSum.
class AxisContext {
 public:
  // What a rule has said.
  struct Findings {
    std::vector<bool> vouched;
    std::vector<bool> ignored;
    std::vector<int64_t> outers;  // Of the inputs that are kept.
    std::optional<std::string> padding;
    bool looks_back = false;
    std::vector<bool> is_last;
    std::vector<bool> is_given;
  };
  using TraceSubnet = FunctionRef<std::vector<Track>(const Net&, std::vector<Track>)>;

  // `outputs` have the shapes that Prepare gave.
  AxisContext(Runtime& runtime, const Node& node, const AxisTrials& trials, std::span<const Track* const> inputs,
              std::span<Track> outputs, TraceSubnet trace);

  // The number of positions in each trial.
  std::span<const int64_t> counts() const { return trials_.counts; }
  int trials() const { return static_cast<int>(counts().size()); }
  bool stretches() const { return trials_.stretches; }

  // The blobs that subnets capture do not count. Every input has its shape in the first trial at least.
  int num_inputs() const;
  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  bool HasInput(int index) const { return index < num_inputs() && inputs_[index] != nullptr; }
  bool HasOutput(int index) const;
  const Track& Input(int index) const { return *inputs_[index]; }
  const Track& Output(int index) const { return outputs_[index]; }
  // The axis along which an input has the positions, if it is present and has one.
  std::optional<int> AxisOf(int input) const;
  // What the operator's Prepare sees in a trial. Throws if that is not known.
  PrepareContext Preparing(int trial = 0) const;
  template <class T>
  const T& op() const {
    return static_cast<const T&>(Unwrapped());
  }

  // These say that a position of the input reaches only its own part of the outputs: always, if the positions lie along
  // an axis that is `apart`, or if they lie along any axis but one.
  void Keep(int input) {
    KeepIf(input, [](int /*axis*/) { return true; });
  }
  void KeepIf(int input, FunctionRef<bool(int axis)> apart);
  void KeepExcept(int input, int64_t mixed_axis);
  // The same where the outputs have another `outer`.
  void KeepAs(int input, int64_t outer);
  // The same for an input that may be padded. With `passes_on` the outputs are padded too.
  void KeepPadded(int input, bool passes_on);
  // The input may follow from the number of positions, since the rule has seen that it treats all of them alike.
  void TakeCounted(int input);
  // Only the input's type matters.
  void Ignore(int input) { findings_.ignored[input] = true; }
  // A position also depends on those before it.
  void LookBack() { findings_.looks_back = true; }
  // The output is not along the positions, but belongs to the last.
  void EndWithLast(int output) { findings_.is_last[output] = true; }

  // For a rule that works out the shape of an output, which Prepare has not given.
  void SetInfos(int output, std::vector<TensorInfo> infos) { outputs_[output].infos = std::move(infos); }
  // For one that works out all about it, whatever the inputs.
  void SetOutput(int output, Track track);
  // The results of one of the operator's subnets, from these parameters and what it captures.
  std::vector<Track> Trace(const Net& subnet, std::vector<Track> parameters);
  const std::string& location() const;

  const Findings& findings() const { return findings_; }

 private:
  const OperatorBase& Unwrapped() const;

  Runtime& runtime_;
  const Node& node_;
  const AxisTrials& trials_;
  std::span<const Track* const> inputs_;
  std::span<Track> outputs_;
  TraceSubnet trace_;
  Findings findings_;
};

// The one axis whose size is in proportion to `counts`, if no other changes.
std::optional<int> GrowingAxis(std::span<const TensorInfo> infos, std::span<const int64_t> counts);

// `one` with that axis in proportion to `counts`.
std::vector<TensorInfo> Grown(const TensorInfo& one, int axis, std::span<const int64_t> counts);

// The rule that is the member `void Axes(AxisContext&) const` of the operator's class.
template <class T>
void RuleOf(AxisContext& ctx) {
  ctx.op<T>().Axes(ctx);
}

// For an operator that keeps the positions of its first input apart along every axis that is still there in its
// outputs.
void KeepsFirstInput(AxisContext& ctx);
// The same for all its inputs.
void KeepsEveryInput(AxisContext& ctx);
// For one that treats each row of its inputs alone, where a row is the last axis and a vector is one row.
void ByRows(AxisContext& ctx);
// For one that treats each entry of the first axis of these inputs alone.
AxisRule BySample(std::vector<int> inputs = {0});

}  // namespace caffe2_lite
