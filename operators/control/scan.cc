// Running a body on each slice of some tensors, or on each element of some sequences.
#include <algorithm>
#include <memory>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/bytes.h"
#include "operators/common/operands.h"
#include "operators/common/strided_copy.h"
#include "operators/control/iterations.h"

namespace caffe2_lite {
namespace {

using Inputs = std::span<const Blob* const>;

void CheckOperands(const Net& body, Inputs operands, std::span<const Blob> outputs) {
  C2L_CHECK(operands.size() == body.inputs.size(), "there are ", operands.size(), " inputs but the body takes ",
            body.inputs.size());
  C2L_CHECK(outputs.size() <= body.outputs.size(), "there are ", outputs.size(), " outputs but the body gives only ",
            body.outputs.size());
}

// How one scanned input or output is walked.
struct Course {
  int64_t axis = 0;
  bool reversed = false;
};

std::vector<Course> ReadCourses(const Args& args, std::string_view prefix, int64_t count) {
  const auto read = [&](std::string_view suffix) {
    const std::string name = StrCat(prefix, suffix);
    std::vector<int64_t> values = args.Ints(name);
    C2L_CHECK(values.empty() || std::ssize(values) == count, name, " is ", values, " but must have length ", count);
    values.resize(count);
    return values;
  };
  const std::vector<int64_t> axes = read("_axes");
  const std::vector<int64_t> directions = read("_directions");
  std::vector<Course> courses;
  for (int64_t i = 0; i < count; ++i) {
    C2L_CHECK(directions[i] == 0 || directions[i] == 1, prefix, "_directions is ", directions,
              " but may hold only 0 and 1");
    courses.push_back({axes[i], directions[i] == 1});
  }
  return courses;
}

template <class List>
List Without(List shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

// The slices of a scanned input.
class Slices {
 public:
  Slices(const Tensor& x, Course course)
      : x_(x),
        axis_(NormalizeAxis(course.axis, x.rank())),
        reversed_(course.reversed),
        info_{x.dtype(), Without(x.shape(), axis_)},
        bytes_apart_(x.size() > 0 ? StridesOf(x.shape())[axis_] * WidthOf(x.dtype()) : 0),
        copy_(x.dtype(), info_.shape, {Without(StridesOf(x.shape()), axis_)}) {}

  int64_t count() const { return x_.shape()[axis_]; }
  const TensorInfo& info() const { return info_; }

  // What an iteration sees when only the first `length` slices take part.
  Tensor At(int64_t iteration, int64_t length, int threads) const {
    const int64_t index = reversed_ ? length - 1 - iteration : iteration;
    Tensor slice = Tensor::Uninitialized(info_.dtype, info_.shape);
    copy_(AddBytes(x_.raw_data(), index * bytes_apart_), slice.mutable_raw_data(), threads);
    return slice;
  }

 private:
  const Tensor& x_;
  int axis_;
  bool reversed_;
  TensorInfo info_;
  int64_t bytes_apart_;
  StridedCopy copy_;
};

// Lays the entries of a stack along the course's axis, which has size `total`. Zeros follow them.
Tensor Arrange(const Tensor& stack, Course course, int64_t total, int threads) {
  const int axis = NormalizeAxis(course.axis, stack.rank());
  const int64_t length = stack.shape()[0];
  if (axis == 0 && !course.reversed && length == total) return stack;
  Shape shape = Without(stack.shape(), 0);
  shape.insert(shape.begin() + axis, total);
  Tensor y(stack.dtype(), shape);
  if (stack.size() == 0) return y;
  View to = {StridesOf(shape)};
  std::rotate(to.strides.begin(), to.strides.begin() + axis, to.strides.begin() + axis + 1);
  if (course.reversed) {
    to.offset = (length - 1) * to.strides[0];
    to.strides[0] = -to.strides[0];
  }
  StridedCopy(y.dtype(), stack.shape(), {StridesOf(stack.shape())}, to)(stack.raw_data(), y.mutable_raw_data(),
                                                                        threads);
  return y;
}

// Makes the track of a scanned input that of its slices. Returns whether they are the positions.
bool TakeSlice(Course course, Track& x) {
  const int axis = NormalizeAxis(course.axis, x.rank());
  const bool is_along = x.fact.IsAlong(axis);
  for (TensorInfo& info : x.infos) info.shape = Without(info.shape, axis);
  if (is_along) x.fact = {};
  if (x.fact.form == AxisFact::Form::kAlong && x.fact.axis > axis) --x.fact.axis;
  return is_along;
}

// Makes the track of a body's result that of the scanned output, which has as many entries as `x` has slices.
void Stack(Course course, const Track& x, Course x_course, Track& y) {
  const int axis = NormalizeAxis(course.axis, y.rank() + 1);
  y.infos.resize(std::min(y.infos.size(), x.infos.size()));
  for (size_t trial = 0; trial < y.infos.size(); ++trial) {
    const Shape& scanned = x.infos[trial].shape;
    Shape& shape = y.infos[trial].shape;
    C2L_CHECK(axis <= std::ssize(shape), "the rank of a result depends on the positions");
    shape.insert(shape.begin() + axis, SplitAtAxis(scanned, x_course.axis).length);
  }
  if (y.fact.form == AxisFact::Form::kAlong && y.fact.axis >= axis) ++y.fact.axis;
}

// The inputs are the initial state and then the scanned tensors. The body maps (state..., slices...) to (state...,
// scanned...). With `length`, only so many slices take part, and the scanned outputs are padded with zeros.
class Scan final : public DynamicOperator {
 public:
  explicit Scan(const Args& args) : net_(args.GetNet("body")) {
    const int64_t num_scanned = args.Int("num_scan_inputs");
    C2L_CHECK(1 <= num_scanned && num_scanned <= std::ssize(net_->inputs), "num_scan_inputs is ", num_scanned,
              " but must be from 1 to the body's ", net_->inputs.size(), " inputs");
    num_carried_ = std::ssize(net_->inputs) - num_scanned;
    C2L_CHECK(std::ssize(net_->outputs) >= num_carried_, "the body has ", net_->outputs.size(),
              " outputs but must return ", num_carried_, " carried values");
    input_courses_ = ReadCourses(args, "scan_input", num_scanned);
    output_courses_ = ReadCourses(args, "scan_output", std::ssize(net_->outputs) - num_carried_);
  }

  void CompileSubnets(SubnetCompiler& compiler) override { body_ = compiler.Compile(*net_); }

  void Run(Inputs inputs, std::span<Blob> outputs, Caller& caller) const override {
    const Inputs operands = inputs.subspan(1, body_.own_inputs - 1);
    CheckOperands(*net_, operands, outputs);
    const std::vector<Slices> slices = SlicesOf(operands.subspan(num_carried_));
    const int64_t total = slices[0].count();
    const int64_t length = inputs[0] != nullptr ? ScalarOf<int64_t>("length", *inputs[0]) : total;
    C2L_CHECK(0 <= length && length <= total, "the length is ", length, " but must be in [0, ", total, "]");

    std::vector<Blob> state;
    for (const Blob* initial : operands.first(num_carried_)) state.push_back(*initial);
    Iterations iterations(*net_, body_, Iterations::Items::kAfterState, std::move(state), inputs, caller);
    std::vector<Blob> items(slices.size());
    while (iterations.count() < length) {
      for (size_t i = 0; i < items.size(); ++i) items[i] = slices[i].At(iterations.count(), length, caller.threads());
      iterations.Run(items);
    }

    std::vector<TensorInfo> infos(slices.size());
    std::ranges::transform(slices, infos.begin(), &Slices::info);
    std::vector<Blob> results = iterations.Finish(infos);
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      outputs[i] = i < num_carried_
                       ? std::move(results[i])
                       : Arrange(results[i].tensor(), output_courses_[i - num_carried_], total, caller.threads());
    }
  }

  // One iteration speaks for all if it leaves the state as it found it.
  void Axes(AxisContext& ctx) const {
    if (ctx.HasInput(0) || ctx.num_inputs() - 1 != std::ssize(net_->inputs)) return;
    std::vector<Track> parameters;
    bool scans_positions = false;
    for (int i = 0; i + 1 < ctx.num_inputs(); ++i) {
      Track& parameter = parameters.emplace_back(Track{ctx.Input(i + 1).fact, ctx.Input(i + 1).infos});
      if (parameter.fact.form == AxisFact::Form::kCounted) parameter.fact.form = AxisFact::Form::kMixed;
      if (i >= num_carried_) scans_positions |= TakeSlice(input_courses_[i - num_carried_], parameter);
    }
    std::vector<Track> results = ctx.Trace(*net_, parameters);
    bool is_steady = true;
    for (int i = 0; i < num_carried_; ++i) {
      if (results[i].infos != parameters[i].infos) return;
      is_steady &= results[i].fact == parameters[i].fact;
    }
    const Track& scanned = ctx.Input(1 + static_cast<int>(num_carried_));
    for (int i = 0; i < std::min<int64_t>(ctx.num_outputs(), std::ssize(results)); ++i) {
      Track& result = results[i];
      if (result.infos.empty()) continue;
      if (i >= num_carried_) Stack(output_courses_[i - num_carried_], scanned, input_courses_[0], result);
      ctx.SetInfos(i, result.infos);
      const bool has_same_steps =
          scanned.fact.form == AxisFact::Form::kSame || scanned.fact.form == AxisFact::Form::kAlong;
      if (!scans_positions && is_steady && has_same_steps && result.fact.form != AxisFact::Form::kCounted) {
        ctx.SetOutput(i, {result.fact, result.infos});
      }
    }
    if (scans_positions) AlongSteps(ctx);
  }

  // As in ONNX, what is carried keeps its type and its rank.
  void Sizes(SizeContext& ctx) const {
    std::vector<Fact> parameters;
    Dim steps;
    for (int i = 0; i < std::ssize(net_->inputs); ++i) {
      const Fact& x = ctx.Input(1 + i);
      Fact& parameter = parameters.emplace_back(Fact{x.dtype, x.rank});
      if (i < num_carried_ || !x.rank) continue;
      const int axis = NormalizeAxis(input_courses_[i - num_carried_].axis, *x.rank);
      steps = Either(steps, x.dim(axis));
      parameter.SetShape(Without(*x.shape(), axis));
    }
    const std::vector<Fact> results = ctx.Trace(*net_, parameters);
    for (int i = 0; i < std::ssize(results); ++i) {
      ctx.Set(i, i < num_carried_ ? Fact::Common(parameters[i], results[i]) : Fact{results[i].dtype});
      if (i < num_carried_ || !results[i].rank) continue;
      Dims stacked = *results[i].shape();
      stacked.insert(stacked.begin() + NormalizeAxis(output_courses_[i - num_carried_].axis, *results[i].rank + 1),
                     steps);
      ctx.SetShape(i, std::move(stacked));
    }
  }

 private:
  void AlongSteps(AxisContext& ctx) const {
    if (std::ranges::any_of(output_courses_, &Course::reversed)) return;
    for (int i = 0; const Course& course : input_courses_) {
      const int input = 1 + static_cast<int>(num_carried_) + i++;
      const Track& x = ctx.Input(input);
      ctx.KeepIf(input, [&](int axis) {
        return axis == NormalizeAxis(course.axis, x.rank()) && x.fact.outer == 1 && !course.reversed;
      });
    }
    for (int i = 0; i < std::min<int64_t>(num_carried_, ctx.num_outputs()); ++i) ctx.EndWithLast(i);
    if (num_carried_ > 0) ctx.LookBack();
  }

  std::vector<Slices> SlicesOf(Inputs scanned) const {
    std::vector<Slices> slices;
    for (size_t i = 0; i < scanned.size(); ++i) {
      const int64_t count = slices.emplace_back(scanned[i]->tensor(), input_courses_[i]).count();
      C2L_CHECK(count == slices[0].count(), "scan input ", i, " has length ", count, " but the first has ",
                slices[0].count());
    }
    return slices;
  }

  std::shared_ptr<const Net> net_;
  int64_t num_carried_ = 0;
  std::vector<Course> input_courses_;
  std::vector<Course> output_courses_;
  Subnet body_;
};

// Every iteration sees one element of each input that is a sequence, and the whole of any other.
class SequenceMap final : public DynamicOperator {
 public:
  explicit SequenceMap(const Args& args) : net_(args.GetNet("body")) {}

  void CompileSubnets(SubnetCompiler& compiler) override { body_ = compiler.Compile(*net_); }

  void Run(Inputs inputs, std::span<Blob> outputs, Caller& caller) const override {
    const Inputs operands = inputs.first(body_.own_inputs);
    CheckOperands(*net_, operands, outputs);
    const size_t length = operands[0]->sequence().size();
    for (const Blob* operand : operands) {
      C2L_CHECK(!IsSequence(*operand) || operand->sequence().size() == length, "a sequence has length ",
                operand->sequence().size(), " but the first has ", length);
    }
    std::vector<Blob::Sequence> sequences(outputs.size());
    for (size_t index = 0; index < length; ++index) {
      std::vector<Blob> results = RunElement(index, operands, inputs, caller);
      for (size_t i = 0; i < sequences.size(); ++i) sequences[i].push_back(std::move(results[i]));
    }
    for (size_t i = 0; i < sequences.size(); ++i) outputs[i] = Blob(std::move(sequences[i]));
  }

 private:
  static bool IsSequence(const Blob& blob) { return blob.kind() == Blob::Kind::kSequence; }

  std::vector<Blob> RunElement(size_t index, Inputs operands, Inputs inputs, Caller& caller) const try {
    std::vector<const Blob*> parameters;
    for (const Blob* operand : operands)
      parameters.push_back(IsSequence(*operand) ? &operand->sequence()[index] : operand);
    return body_.Run(std::move(parameters), inputs, caller);
  } catch (const Error& error) {
    Fail("element ", index, ": ", error);
  }

  std::shared_ptr<const Net> net_;
  Subnet body_;
};

}  // namespace

void RegisterScan(Registry& registry) {
  registry.Add<Scan>("Scan")
      .Inputs({"length?", "X..."})
      .Outputs({"Y?..."})
      .Axes(RuleOf<Scan>)
      .Types(DeclaredBy("body"))
      .Sizes(SizeRuleOf<Scan>);
  registry.Add<SequenceMap>("SequenceMap").Inputs({"X..."}).Outputs({"Y?..."}).Sizes(NoSizes);
}

}  // namespace caffe2_lite
