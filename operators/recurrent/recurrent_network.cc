#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/recurrent/args.h"
#include "operators/recurrent/fused_recurrence.h"
#include "operators/recurrent/step_plan.h"

namespace caffe2_lite {
namespace {

constexpr int kLengths = SequenceShape::kLengths;
constexpr int kFirstState = SequenceShape::kFirstState;

// One RecurrentNetwork prepared for its shapes. Each step is one run of the step net's Plan, on the whole batch.
class Recurrence {
 public:
  Recurrence(PrepareContext& ctx, const Subnet& step, int states, const TensorInfo& state,
             const SequenceShape& sequence)
      : step_(ctx, step, state, nullptr),
        states_(states),
        sequence_(sequence),
        batch_(sequence.batch()),
        row_bytes_(ByteSize(state.dtype, ShapeView(state.shape).subspan(1))) {
    for (size_t& half : state_memory_) half = ctx.ReserveScratch<std::byte>(states * batch_ * row_bytes_);
  }

  void operator()(const RunContext& run) const {
    const int64_t steps = sequence_.Iterations(run);
    const int64_t state_bytes = batch_ * row_bytes_;
    std::byte* before = run.Scratch<std::byte>(state_memory_[0]);
    std::byte* after = run.Scratch<std::byte>(state_memory_[1]);
    std::fill_n(before, states_ * state_bytes, std::byte());
    for (int i = 0; i < states_; ++i) {
      if (const void* given = sequence_.InitialState(run, i)) std::memcpy(before + i * state_bytes, given, state_bytes);
    }
    std::byte* const y = run.Out<std::byte>(0);
    if (y != nullptr && sequence_.has_lengths()) std::fill_n(y, sequence_.steps() * state_bytes, std::byte());

    for (int64_t iteration = 0; iteration < steps; ++iteration, std::swap(before, after)) {
      const int64_t t = sequence_.StepAt(iteration, steps);
      step_.Run(run, iteration, t, before, [&](int i, const void* result) {
        for (int64_t sample = 0; sample < batch_; ++sample) {
          const bool is_active = t < sequence_.Length(run, sample);
          const auto* const from = is_active ? static_cast<const std::byte*>(result) : before + i * state_bytes;
          const int64_t at = sample * row_bytes_;
          std::memcpy(after + i * state_bytes + at, from + at, row_bytes_);
          if (i == 0 && y != nullptr && is_active) std::memcpy(y + t * state_bytes + at, from + at, row_bytes_);
        }
      });
    }
    for (int i = 0; i < states_; ++i) {
      if (void* last = sequence_.FinalState(run, i)) std::memcpy(last, before + i * state_bytes, state_bytes);
    }
  }

 private:
  StepPlan step_;
  int states_;
  SequenceShape sequence_;
  int64_t batch_;
  int64_t row_bytes_;                   // Of one sample's state.
  std::array<size_t, 2> state_memory_;  // Offsets into scratch memory.
};

// Runs `step_net` on each step of X [steps, batch, size], from the last if `reverse`. Its parameters are that step and
// the states, each [batch, hidden_size], and its results are the new states. A state that is not given starts at zero.
// Y is the first state after each step, and the other outputs are the states at the end.
//
// At a step beyond a sample's length its states stand still and Y is zero. So in reverse it starts at its own last
// step.
class RecurrentNetwork final : public OperatorWith<RecurrenceArgs> {
 public:
  explicit RecurrentNetwork(const Args& args)
      : OperatorWith(args), states_(static_cast<int>(args_.step_net->outputs.size())) {
    C2L_CHECK(args_.hidden_size > 0, "hidden_size is ", args_.hidden_size, " but must be positive");
    C2L_CHECK(states_ > 0 && args_.step_net->inputs.size() == args_.step_net->outputs.size() + 1, "step_net has ",
              args_.step_net->inputs.size(), " parameters and ", states_,
              " results, but must take a step and at least one state, and give the states");
  }

  void CompileSubnets(SubnetCompiler& compiler) override { step_ = compiler.Compile(*args_.step_net); }
  const Subnet& step() const { return step_; }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet | kHalfTypes);
    C2L_CHECK(x.rank() == 3, "X has shape ", x.shape, " but must be [steps, batch, size]");
    const TensorInfo state = {x.dtype, {x.shape[1], args_.hidden_size}};
    C2L_CHECK(!ctx.HasInput(kLengths) || ctx.Input(kLengths, IndexTypes::kSet).shape == Shape{x.shape[1]},
              "the sequence lengths must have shape ", Shape{x.shape[1]});
    C2L_CHECK(std::max(step_.own_inputs - kFirstState, ctx.num_outputs() - 1) <= states_, "step_net has only ", states_,
              " states");
    for (int i = kFirstState; i < step_.own_inputs; ++i) {
      C2L_CHECK(!ctx.HasInput(i) || ctx.InputLike(i, 0) == state, ctx.InputName(i), " must have shape ", state.shape);
    }
    ctx.SetOutput(0, x.dtype, {x.shape[0], x.shape[1], args_.hidden_size});
    for (int i = 1; i < ctx.num_outputs(); ++i) ctx.SetOutput(i, x.dtype, state.shape);
    const SequenceShape sequence(ctx, step_.own_inputs, args_.reverse);
    if (Kernel fused = PrepareFusedRecurrence(ctx, step_.program->graph(), sequence, args_.hidden_size)) return fused;
    return Recurrence(ctx, step_, states_, state, sequence);
  }

  void Axes(AxisContext& ctx) const {
    if (ctx.AxisOf(0) == 0) return AlongSteps(ctx);
    if (ctx.AxisOf(0) != 1) return;
    // The samples are apart if the step keeps them so.
    const Track& x = ctx.Input(0);
    const auto rows_of = [&](int64_t size) {
      return Track{{AxisFact::Form::kAlong, 0, x.fact.outer},
                   Grown({x.infos[0].dtype, {x.shape()[1], size}}, 0, ctx.counts())};
    };
    std::vector<Track> parameters(1 + states_, rows_of(args_.hidden_size));
    parameters[0] = rows_of(x.shape()[2]);
    const AxisFact apart = parameters[0].fact;
    for (const Track& state : ctx.Trace(*args_.step_net, std::move(parameters))) {
      if (state.fact != apart) return;
    }
    ctx.Keep(0);
    for (int i = kLengths; i < ctx.num_inputs(); ++i) ctx.KeepIf(i, [](int axis) { return axis == 0; });
  }

  void Sizes(SizeContext& ctx) const {
    const Fact& x = ctx.Input(0);
    ctx.SetShapes(Dims{x.dim(1), args_.hidden_size});
    ctx.SetShape(0, Dims{x.dim(0), x.dim(1), args_.hidden_size});
    std::vector<Fact> parameters(1 + states_, {x.dtype, 2, {x.dim(1), args_.hidden_size}});
    parameters[0].dims[1] = x.dim(2);
    ctx.Trace(*args_.step_net, std::move(parameters));
  }

  static double Cost(const CostContext& ctx) { return ctx.subnets * static_cast<double>(ctx.Input(0)[0]); }

 private:
  void AlongSteps(AxisContext& ctx) const {
    if (args_.reverse || ctx.Input(0).fact.outer != 1) return;
    // Lengths that are fed belong to their call. Those that the model sets must be of all the steps.
    for (int trial = 0; ctx.HasInput(kLengths) && trial < std::ssize(ctx.Input(kLengths).values); ++trial) {
      const bool is_fixed = ctx.stretches() && ctx.Input(kLengths).fact.form == AxisFact::Form::kSame;
      const int64_t steps = ctx.Input(0).infos[is_fixed ? 0 : trial].shape[0];
      const std::vector<int64_t> lengths = ToInt64s(ctx.Input(kLengths).values[trial]);
      if (std::ranges::count(lengths, steps) < std::ssize(lengths)) return;
    }
    ctx.TakeCounted(kLengths);
    ctx.Keep(0);
    ctx.LookBack();
    for (int i = 1; i < ctx.num_outputs(); ++i) ctx.EndWithLast(i);
  }

  int states_;
  Subnet step_;
};

}  // namespace

const Subnet& StepNetOf(const Node& node) { return static_cast<const RecurrentNetwork&>(*node.op).step(); }

void RegisterRecurrentNetwork(Registry& registry) {
  registry.Add<RecurrentNetwork>("RecurrentNetwork")
      .Inputs({"X", "lengths?", "initial_state?..."})
      .Outputs({"Y?", "final_state?..."})
      .Sizes(SizeRuleOf<RecurrentNetwork>)
      .Axes(RuleOf<RecurrentNetwork>)
      .Cost(RecurrentNetwork::Cost)
      // The step net takes float32 in the place of halves, and so the state is not rounded between steps.
      .MovesData();
}

}  // namespace caffe2_lite
