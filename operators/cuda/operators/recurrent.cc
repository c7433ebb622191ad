// The cells, and RecurrentNetwork. Its loop only queues launches, and never reads the lengths on the host, so a whole
// sequence is captured in the Plan's graph.
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "operators/common/bytes.h"
#include "operators/cuda/kernels/cells.h"
#include "operators/cuda/operators/reduce.h"
#include "operators/cuda/operators/views.h"
#include "operators/recurrent/args.h"
#include "operators/recurrent/sequence_shape.h"
#include "operators/recurrent/step_plan.h"
#include "operators/recurrent/usual_step.h"

namespace caffe2_lite::cuda {
namespace {

// WholeStep reads all the weights for each sample, where cuBLAS reads them once. The bound is a guess, and not timed.
constexpr int64_t kMaxWholeStepBatch = 8;

Kernel PrepareCell(const Request& request, Cell::Kind kind) {
  const PrepareContext& ctx = request.ctx;
  const auto& args = request.args<CellArgs>();
  const DType dtype = RequireSameFloats(ctx);
  const int64_t hidden = ctx.Input(2).shape[1];
  const CellRule rule = {args.f.function, args.g.function, args.h.function, args.clip, args.input_forget};
  const Cell kernel = {CountOf(ctx.Input(2).size()),
                       CountOf(hidden),
                       dtype,
                       kind,
                       static_cast<int>(ctx.Input(1).shape[1] / hidden),
                       rule};
  return [kernel](const RunContext& run) {
    Launch(run, kernel,
           {run.In(0), run.In(1), run.In(2), kernel.kind != Cell::Kind::kGruReset ? run.In(3) : nullptr, run.Out(0),
            kernel.kind == Cell::Kind::kLstm ? run.Out(1) : nullptr});
  };
}

class Recurrence {
 public:
  Recurrence(const Request& request, const Subnet& step, const TensorInfo& state)
      : sequence_(request.ctx, step.own_inputs, request.args<RecurrenceArgs>().reverse),
        states_(static_cast<int>(step.program->graph().fetches().size())),
        x_bytes_(ByteSize(state.dtype, ShapeView(request.ctx.Input(0).shape).subspan(1))),
        state_bytes_(ByteSize(state.dtype, state.shape)),
        copy_state_(CopyWhole(state)) {
    PrepareContext& ctx = request.ctx;
    CountOf(states_ * state.size());
    const DType lengths = sequence_.has_lengths() ? ctx.Input(SequenceShape::kLengths).dtype : DType::kUndefined;
    position_ = {CountOf(state.shape[0]), CountOf(state.shape[1]), state.dtype, lengths, sequence_.steps(), 0};
    for (size_t& half : state_memory_) half = ctx.ReserveScratch<std::byte>(states_ * state_bytes_);

    const Graph& graph = step.program->graph();
    const std::optional<UsualStep> usual = UsualStep::Match(graph, "FC", ctx.Input(0), state.shape[1]);
    if (!usual || !ctx.tuned() || sequence_.batch() > kMaxWholeStepBatch ||
        graph.nodes().back().device != request.node.device) {
      step_.emplace(ctx, step, state, request.node.device);
      return;
    }
    gates_ = usual->gates;
    weights_ = request.UploadShared(*usual->weights);
    if (usual->bias != nullptr) bias_ = request.UploadShared(*usual->bias);
  }

  void operator()(const RunContext& run) const {
    std::byte* before = run.Scratch<std::byte>(state_memory_[0]);
    std::byte* after = run.Scratch<std::byte>(state_memory_[1]);
    for (int i = 0; i < states_; ++i)
      Launch(run, copy_state_, {sequence_.InitialState(run, i), before + i * state_bytes_});
    for (int64_t iteration = 0; iteration < sequence_.steps(); ++iteration, std::swap(before, after)) {
      Step(run, iteration, before, after);
    }
    for (int i = 0; i < states_; ++i) {
      if (void* last = sequence_.FinalState(run, i)) Launch(run, copy_state_, {before + i * state_bytes_, last});
    }
  }

 private:
  void Step(const RunContext& run, int64_t iteration, const std::byte* before, std::byte* after) const {
    StepPosition position = position_;
    position.t = sequence_.StepAt(iteration, sequence_.steps());
    const void* const lengths = run.In(SequenceShape::kLengths);
    void* const y = run.Out(0) != nullptr ? AddBytes(run.Out(0), position.t * state_bytes_) : nullptr;
    if (!step_) {
      return Launch(run, WholeStep{position, gates_, BlockSizeFor(position.hidden)},
                    {AddBytes(run.In(0), position.t * x_bytes_), weights_.device_data(),
                     bias_ ? bias_->device_data() : nullptr, before, after, y, lengths});
    }
    step_->Run(run, iteration, position.t, before, [&](int i, const void* result) {
      Launch(run, AdvanceState{position},
             {result, before + i * state_bytes_, after + i * state_bytes_, i == 0 ? y : nullptr, lengths});
    });
  }

  SequenceShape sequence_;
  int states_;
  int64_t x_bytes_;  // Of one step.
  int64_t state_bytes_;
  CopyView copy_state_;
  StepPosition position_;
  std::array<size_t, 2> state_memory_;  // Offsets into scratch memory.
  // Either the step net runs, or WholeStep does with these.
  std::optional<StepPlan> step_;
  int gates_ = 0;
  Tensor weights_;
  std::optional<Tensor> bias_;
};

Kernel PrepareRecurrence(const Request& request) {
  const TensorInfo& x = request.ctx.Input(0);
  Require(x.size() > 0, "an input is empty");
  const Subnet& step = StepNetOf(request.node);
  // The step net has the constants that it captures in its own form.
  for (int i = step.own_inputs; i < request.ctx.num_inputs(); ++i) {
    if (std::ranges::count(step.captures, i) == 0) request.ctx.Absorb(i);
  }
  return Recurrence(request, step,
                    {RequireType(x.dtype, kFloats), {x.shape[1], request.args<RecurrenceArgs>().hidden_size}});
}

}  // namespace

void AddRecurrent(KernelTable& table) {
  table["GRUReset"] = [](const Request& request) { return PrepareCell(request, Cell::Kind::kGruReset); };
  table["GRUUnit"] = [](const Request& request) { return PrepareCell(request, Cell::Kind::kGru); };
  table["LSTMUnit"] = [](const Request& request) { return PrepareCell(request, Cell::Kind::kLstm); };
  table["RecurrentNetwork"] = PrepareRecurrence;
}

}  // namespace caffe2_lite::cuda
