// The element-wise part of one step of an LSTM or a GRU. Gates are in ONNX's order, and the activations f, g and h are
// ONNX's too. The first three inputs are X and R, which are the input's and the previous state's contributions to the
// gates, biases included, and a previous state [batch, hidden].
#include <algorithm>
#include <limits>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/cpu/simd/cells.h"
#include "operators/nn/activation.h"
#include "operators/recurrent/args.h"

namespace caffe2_lite {
namespace {

class Cell : public OperatorWith<CellArgs> {
 protected:
  using OperatorWith::OperatorWith;

  // Checks X and R for their numbers of gates, and gives every output the shape of the state, which it returns.
  static TensorInfo ShapeOutputs(PrepareContext& ctx, int x_gates, int r_gates) {
    const TensorInfo& state = ctx.Input(2, FloatTypes::kSet);
    C2L_CHECK(state.rank() == 2, ctx.InputName(2), " has shape ", state.shape, " but must be [batch, hidden]");
    for (const int i : {0, 1})
      CheckShape(ctx, i, {state.shape[0], CheckedMul(state.shape[1], i == 0 ? x_gates : r_gates)});
    for (int i = 0; i < ctx.num_outputs(); ++i) ctx.SetOutput(i, state.dtype, state.shape);
    return state;
  }

  static void CheckShape(const PrepareContext& ctx, int input, const Shape& needed) {
    C2L_CHECK(ctx.InputLike(input, 2).shape == needed, ctx.InputName(input), " has shape ", ctx.Input(input).shape,
              " but a state of shape ", ctx.Input(2).shape, " needs ", needed);
  }

  // The kernel that calls `step(run, sample, hidden)` for each sample.
  template <class Step>
  static Kernel ForEachSample(const TensorInfo& state, Step step) {
    return [batch = state.shape[0], hidden = state.shape[1], step](const RunContext& run) {
      for (int64_t sample = 0; sample < batch; ++sample) step(run, sample, hidden);
    };
  }

  bool SuitsVectorKernel(const PrepareContext& ctx) const {
    return ctx.tuned() && ctx.Input(2).dtype == DType::kFloat32 && args_.AreUsual();
  }

  template <class T>
  T Clipped(T value) const {
    return std::clamp<T>(value, -args_.clip, args_.clip);
  }
  template <class T>
  T Gate(T value) const {
    return args_.f.function(Clipped(value));
  }
};

// The gates are i, o, f and c, and the peepholes P those of i, o and f.
class LSTMUnit final : public Cell {
 public:
  explicit LSTMUnit(const Args& args) : Cell(args, 3) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo state = ShapeOutputs(ctx, 4, 4);
    if (ctx.HasInput(3)) CheckShape(ctx, 3, {3 * state.shape[1]});
    if (SuitsVectorKernel(ctx) && !ctx.HasInput(3)) {
      return ForEachSample(state, [](const RunContext& run, int64_t sample, int64_t size) {
        const int64_t at = sample * size;
        simd::LstmCell({run.In<float>(0) + 4 * at, run.In<float>(1) + 4 * at, size}, run.In<float>(2) + at,
                       run.Out<float>(0) + at, run.Out<float>(1) + at);
      });
    }
    return FloatTypes::Dispatch(state.dtype, [&]<class T>() {
      return ForEachSample(
          state, [this](const RunContext& run, int64_t sample, int64_t size) { Step<T>(run, sample * size, size); });
    });
  }

 private:
  template <class T>
  void Step(const RunContext& run, int64_t at, int64_t size) const {
    const T* const peepholes = run.In<T>(3);
    for (int64_t j = 0; j < size; ++j) {
      const auto sum = [&](int g) { return run.In<T>(0)[4 * at + g * size + j] + run.In<T>(1)[4 * at + g * size + j]; };
      const auto gate = [&](int g, T cell) { return Gate(sum(g) + (peepholes ? peepholes[g * size + j] * cell : 0)); };
      const T before = run.In<T>(2)[at + j];
      const T input = gate(0, before);
      const T cell =
          (args_.input_forget ? 1 - input : gate(2, before)) * before + input * args_.g.function(Clipped(sum(3)));
      run.Out<T>(0)[at + j] = gate(1, cell) * args_.h.function(cell);
      run.Out<T>(1)[at + j] = cell;
    }
  }
};

// The gates are z, r and n. Without `candidate`, the reset gate scales R's part of n: ONNX's linear_before_reset. With
// it, R has only z and r, and `candidate` is that part, computed from the result of GRUReset.
class GRUUnit final : public Cell {
 public:
  explicit GRUUnit(const Args& args) : Cell(args, 2) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const int r_gates = ctx.HasInput(3) ? 2 : 3;
    const TensorInfo state = ShapeOutputs(ctx, 3, r_gates);
    if (ctx.HasInput(3)) CheckShape(ctx, 3, state.shape);
    if (SuitsVectorKernel(ctx)) {
      return ForEachSample(state, [r_gates](const RunContext& run, int64_t sample, int64_t size) {
        const int64_t at = sample * size;
        simd::GruCell({run.In<float>(0) + 3 * at, run.In<float>(1) + r_gates * at, size},
                      run.In(3) != nullptr ? run.In<float>(3) + at : nullptr, run.In<float>(2) + at,
                      run.Out<float>(0) + at);
      });
    }
    return FloatTypes::Dispatch(state.dtype, [&]<class T>() {
      return ForEachSample(state, [this, r_gates](const RunContext& run, int64_t sample, int64_t size) {
        const int64_t at = sample * size;
        const T* const x = run.In<T>(0) + 3 * at;
        const T* const r = run.In<T>(1) + r_gates * at;
        for (int64_t j = 0; j < size; ++j) {
          const T z = Gate(x[j] + r[j]);
          const T recurrent =
              run.In(3) != nullptr ? run.In<T>(3)[at + j] : Gate(x[size + j] + r[size + j]) * r[2 * size + j];
          run.Out<T>(0)[at + j] =
              z * run.In<T>(2)[at + j] + (1 - z) * args_.g.function(Clipped(x[2 * size + j] + recurrent));
        }
      });
    });
  }
};

// The previous state of a GRU times its reset gate. R has only z and r.
class GRUReset final : public Cell {
 public:
  explicit GRUReset(const Args& args) : Cell(args, 1) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo state = ShapeOutputs(ctx, 3, 2);
    if (SuitsVectorKernel(ctx)) {
      return ForEachSample(state, [](const RunContext& run, int64_t sample, int64_t size) {
        const int64_t at = sample * size;
        simd::GruReset({run.In<float>(0) + 3 * at, run.In<float>(1) + 2 * at, size}, run.In<float>(2) + at,
                       run.Out<float>(0) + at);
      });
    }
    return FloatTypes::Dispatch(state.dtype, [&]<class T>() {
      return ForEachSample(state, [this](const RunContext& run, int64_t sample, int64_t size) {
        const int64_t at = sample * size;
        for (int64_t j = 0; j < size; ++j) {
          const T reset = Gate(run.In<T>(0)[3 * at + size + j] + run.In<T>(1)[2 * at + size + j]);
          run.Out<T>(0)[at + j] = reset * run.In<T>(2)[at + j];
        }
      });
    });
  }
};

}  // namespace

void RegisterCells(Registry& registry) {
  registry.Add<LSTMUnit>("LSTMUnit")
      .Inputs({"X", "R", "C", "P?"})
      .Outputs({"H", "C"})
      .WidensHalves(2)
      .Axes(BySample({0, 1, 2}))
      .Sizes(ShapedLike(2));
  registry.Add<GRUUnit>("GRUUnit")
      .Inputs({"X", "R", "H", "candidate?"})
      .Outputs({"H"})
      .WidensHalves()
      .Axes(BySample({0, 1, 2, 3}))
      .Sizes(ShapedLike(2));
  registry.Add<GRUReset>("GRUReset")
      .Inputs({"X", "R", "H"})
      .WidensHalves()
      .Axes(BySample({0, 1, 2}))
      .Sizes(ShapedLike(2));
}

}  // namespace caffe2_lite
