// The layers of language models that work step by step along a sequence: RotaryEmbedding, LinearAttention and
// CausalConvWithState.
#include <algorithm>
#include <cmath>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/lane_loop.h"
#include "operators/common/strided_loop.h"
#include "operators/cpu/simd/activation.h"
#include "operators/nn/heads.h"
#include "operators/nn/rotation.h"

namespace caffe2_lite {
namespace {

constexpr TypeSet kFloat32 = {DType::kFloat32};

// y = keep * y + factor * x.
void Blend(float keep, float* __restrict y, float factor, const float* __restrict x, int64_t count) {
  ForEachLane(count, [&](int64_t i) { y[i] = keep * y[i] + factor * x[i]; });
}

// Turns pairs among the first elements of each head by angles whose cosines and sines are [batch, steps, pairs].
class RotaryEmbedding final : public Operator {
 public:
  explicit RotaryEmbedding(const Args& args)
      : heads_(args.Int("num_heads", 0)),
        turned_(args.Int("rotary_embedding_dim", 0)),
        interleaved_(args.Bool("interleaved", false)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    ctx.SetOutput(0, DType::kFloat32, ctx.Input(0, kFloat32).shape);
    const Heads x = Heads::Of(ctx, 0, ctx.Input(0).rank() == 4 ? 0 : heads_, "num_heads");
    const int64_t turned = turned_ != 0 ? turned_ : x.size;
    C2L_CHECK(turned >= 0 && turned <= x.size && turned % 2 == 0, "the rotary dimension is ", turned,
              " but must be even and at most the head size, ", x.size);
    const Shape angles = {x.batch, x.steps, turned / 2};
    const Shape& given = ctx.InputLike(1, 0).shape;
    C2L_CHECK(BroadcastsTo(given, angles) && !given.empty() && given.back() == angles.back(), "the cosines have shape ",
              given, " but must have ", angles);
    C2L_CHECK(ctx.InputLike(2, 0).shape == given, "the sines must have the cosines' shape ", given);

    return [x, rotate = Rotation{x.size, turned / 2, interleaved_},
            strides = BroadcastStrides(given, angles)](const RunContext& run) {
      ParallelForRanges(run.threads, x.batch * x.steps, CeilDiv(kElementsPerTask, x.heads * x.size),
                        [&](int64_t begin, int64_t end) {
                          for (int64_t token = begin; token < end; ++token) {
                            const int64_t angle = token / x.steps * strides[0] + token % x.steps * strides[1];
                            for (int64_t head = 0; head < x.heads; ++head) {
                              const int64_t at = x.Offset(token / x.steps, head, token % x.steps);
                              rotate(run.In<float>(0) + at, run.In<float>(1) + angle, run.In<float>(2) + angle,
                                     run.Out<float>(0) + at);
                            }
                          }
                        });
    };
  }

  static void Axes(AxisContext& ctx) {
    for (int i = 0; i < 3; ++i) ctx.KeepIf(i, [&](int axis) { return axis == 0 && ctx.Input(i).rank() >= 3; });
  }

 private:
  int64_t heads_;
  int64_t turned_;
  bool interleaved_;
};

// Each value head has a state matrix S. A step decays S by exp(decay), adds the outer product of the key and the value,
// and gives query * S. Under the delta rule the value is first replaced by beta * (value - key * S).
class LinearAttention final : public Operator {
 public:
  explicit LinearAttention(const Args& args)
      : q_heads_(args.Int("q_num_heads")), kv_heads_(args.Int("kv_num_heads")), scale_(args.Float("scale", 0)) {
    C2L_CHECK(kv_heads_ > 0 && q_heads_ > 0 && q_heads_ % kv_heads_ == 0, "q_num_heads is ", q_heads_,
              " but must be a positive multiple of kv_num_heads, which is ", kv_heads_);
    const int64_t v_heads = args.Int("v_num_heads", 0);
    C2L_CHECK(v_heads == 0 || (v_heads > 0 && v_heads % kv_heads_ == 0 && q_heads_ == kv_heads_), "v_num_heads is ",
              v_heads, " but must be 0, or a multiple of both q_num_heads and kv_num_heads, which must then be equal");
    v_heads_ = v_heads != 0 ? v_heads : kv_heads_;
    const int rule = args.Choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    gated_ = rule < 2;
    delta_ = rule % 2 == 0;
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shapes s = Resolve(ctx);
    const Shape state = {s.k.batch, v_heads_, s.k.size, s.v.size};
    C2L_CHECK(!ctx.HasInput(kPast) || ctx.Input(kPast, kFloat32).shape == state, "past_state must have shape ", state);
    ctx.SetOutput(0, DType::kFloat32, s.y.StoredShape());
    ctx.SetOutput(1, DType::kFloat32, state);
    ctx.SetOutput(2, DType::kFloat32, {s.k.batch, s.k.steps, v_heads_, s.k.size, s.v.size});
    return [this, s, scratch = ctx.ReserveScratch<float>(CheckedMul(ctx.threads(), s.v.size))](const RunContext& run) {
      const int64_t size = s.k.size * s.v.size;
      ParallelFor(run.threads, s.k.batch * v_heads_, [&](int64_t task, int worker) {
        float* const matrix = run.Out<float>(1) + task * size;
        if (run.In(kPast) != nullptr) {
          std::copy_n(run.In<float>(kPast) + task * size, size, matrix);
        } else {
          std::fill_n(matrix, size, 0);
        }
        for (int64_t step = 0; step < s.k.steps; ++step) {
          CheckInterrupt();
          const Position at = {task / v_heads_, task % v_heads_, step};
          Write(run, s, at, matrix, run.Scratch<float>(scratch) + worker * s.v.size);
          Read(run, s, at, matrix);
          if (run.Out(2) == nullptr) continue;
          std::copy_n(matrix, size, run.Out<float>(2) + ((at.sample * s.k.steps + step) * v_heads_ + at.head) * size);
        }
      });
    };
  }

  static void Axes(AxisContext& ctx) {
    constexpr int kState = 3;
    const bool is_along_steps = ctx.AxisOf(0) == 1 && ctx.Input(0).fact.outer == 1;
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      ctx.KeepIf(i, [&](int axis) { return is_along_steps ? axis == 1 && i != kState : axis == 0; });
    }
    if (!is_along_steps) return;
    ctx.LookBack();
    ctx.EndWithLast(1);
  }

  static DType Type(const Node& node, size_t output) {
    const DType query = node.input(0).dtype;
    return output == 0 ? query : WidenedType(query);
  }

  static void Sizes(SizeContext& ctx) {
    ctx.SetShape(0, ctx.ShapeWith(0, -1, {}));
    ctx.SetRank(1, 4);
    ctx.SetRank(2, 5);
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kValue, kPast, kDecay, kBeta };

  struct Shapes {
    Heads q, k, v, y;
    Heads decay = {};  // Its size is 1 or the key's.
    Heads beta = {};   // Of size 1, for each head or for all.
  };

  struct Position {
    int64_t sample;
    int64_t head;
    int64_t step;
  };

  Shapes Resolve(const PrepareContext& ctx) const {
    C2L_CHECK(ctx.HasInput(kDecay) == gated_, "this update_rule ", gated_ ? "needs" : "takes no", " decay");
    C2L_CHECK(ctx.HasInput(kBeta) == delta_, "this update_rule ", delta_ ? "needs" : "takes no", " beta");
    const Shape& tokens = ctx.Input(kQuery).shape;
    const auto operand = [&](Input input, int64_t heads) {
      const Shape& shape = ctx.Input(input, kFloat32).shape;
      C2L_CHECK(shape.size() == 3 && shape[0] == tokens[0] && shape[1] == tokens[1], ctx.InputName(input),
                " has shape ", shape, " but must be [batch,steps,features], like query");
      return Heads::Of(ctx, input, heads,
                       input == kQuery                          ? "q_num_heads"
                       : input == kKey || v_heads_ == kv_heads_ ? "kv_num_heads"
                                                                : "v_num_heads");
    };
    Shapes s = {operand(kQuery, q_heads_), operand(kKey, kv_heads_), operand(kValue, v_heads_), {}};
    C2L_CHECK(s.q.size == s.k.size, "query has heads of size ", s.q.size, " but key has ", s.k.size);
    s.y = {s.q.batch, std::max(q_heads_, v_heads_), s.q.steps, s.v.size, true};
    if (gated_) s.decay = operand(kDecay, v_heads_);
    C2L_CHECK(!gated_ || s.decay.size == 1 || s.decay.size == s.k.size, "decay has ", s.decay.size,
              " numbers for each head but needs 1 or ", s.k.size);
    if (delta_) s.beta = operand(kBeta, ctx.Input(kBeta).shape == Shape{tokens[0], tokens[1], 1} ? 1 : v_heads_);
    C2L_CHECK(!delta_ || s.beta.size == 1, "beta has ", s.beta.size, " numbers for each head but needs 1");
    return s;
  }

  void Write(const RunContext& run, const Shapes& s, Position at, float* matrix, float* value) const {
    const int64_t cols = s.v.size;
    const float* const key = run.In<float>(kKey) + s.k.Offset(at.sample, at.head / (v_heads_ / kv_heads_), at.step);
    const float* const decay = run.In<float>(kDecay) + s.decay.Offset(at.sample, at.head, at.step);
    const float keep_all = s.decay.size == 1 ? std::exp(*decay) : 1;
    const auto keep = [&](int64_t row) { return s.decay.size > 1 ? std::exp(decay[row]) : keep_all; };
    std::copy_n(run.In<float>(kValue) + s.v.Offset(at.sample, at.head, at.step), cols, value);
    for (int64_t row = 0; delta_ && row < s.k.size; ++row)
      Blend(1, value, -key[row] * keep(row), matrix + row * cols, cols);
    const float beta = delta_ ? run.In<float>(kBeta)[s.beta.Offset(at.sample, at.head % s.beta.heads, at.step)] : 1;
    for (int64_t row = 0; row < s.k.size; ++row) Blend(keep(row), matrix + row * cols, beta * key[row], value, cols);
  }

  void Read(const RunContext& run, const Shapes& s, Position at, const float* matrix) const {
    const float scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<float>(s.k.size));
    const int64_t group = s.y.heads / v_heads_;
    for (int64_t head = at.head * group; head < (at.head + 1) * group; ++head) {
      const float* const query = run.In<float>(kQuery) + s.q.Offset(at.sample, head / (s.y.heads / q_heads_), at.step);
      float* const y = run.Out<float>(0) + s.y.Offset(at.sample, head, at.step);
      std::fill_n(y, s.y.size, 0);
      for (int64_t row = 0; row < s.k.size; ++row) Blend(1, y, scale * query[row], matrix + row * s.y.size, s.y.size);
    }
  }

  int64_t q_heads_;
  int64_t kv_heads_;
  int64_t v_heads_;
  float scale_;
  bool gated_;
  bool delta_;
};

// A depthwise convolution of [batch, channels, steps] that looks only back. The state is the steps before the first.
class CausalConvWithState final : public Operator {
 public:
  explicit CausalConvWithState(const Args& args)
      : has_swish_(args.Choice("activation", {"none", "silu", "swish"}) != 0), dilation_(args.Int("dilation", 1)) {
    C2L_CHECK(dilation_ > 0, "dilation is ", dilation_, " but must be positive");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape& x = ctx.Input(0, kFloat32).shape;
    const Shape& w = ctx.InputLike(1, 0).shape;
    C2L_CHECK(x.size() == 3, "X has shape ", x, " but must be [batch,channels,steps]");
    C2L_CHECK(w.size() == 3 && w[0] == x[1] && w[1] == 1 && w[2] > 0, "W has shape ", w, " but must be [", x[1],
              ",1,taps]");
    const Shape state = {x[0], x[1], CheckedMul(w[2] - 1, dilation_)};
    C2L_CHECK(!ctx.HasInput(kBias) || ctx.InputLike(kBias, 0).shape == Shape{x[1]}, "B must have shape ", Shape{x[1]});
    C2L_CHECK(!ctx.HasInput(kPast) || ctx.InputLike(kPast, 0).shape == state, "past_state must have shape ", state);
    ctx.SetOutput(0, DType::kFloat32, x);
    ctx.SetOutput(1, DType::kFloat32, state);

    return [this, planes = x[0] * x[1], channels = x[1], steps = x[2], taps = w[2], length = CheckedAdd(state[2], x[2]),
            tuned = ctx.tuned()](const RunContext& run) {
      ParallelForRanges(run.threads, planes, CeilDiv(kElementsPerTask, (steps + 1) * taps),
                        [&](int64_t begin, int64_t end) {
                          Tensor line(DType::kFloat32, {length});
                          for (int64_t plane = begin; plane < end; ++plane)
                            Convolve(run, plane, plane % channels, taps, std::span(line.mutable_data<float>(), length));
                          if (!has_swish_) return;
                          const Activation swish = {Activation::Kind::kSwish, 1};
                          float* const y = run.Out<float>(0) + begin * steps;
                          if (tuned) return simd::Activate(swish, y, y, (end - begin) * steps);
                          std::transform(y, y + (end - begin) * steps, y, swish);
                        });
    };
  }

  static void Axes(AxisContext& ctx) {
    if (ctx.AxisOf(0) != 2 || ctx.Input(0).fact.outer != 1) return BySample({0, 3})(ctx);
    ctx.Keep(0);
    ctx.LookBack();
    ctx.EndWithLast(1);
  }

  static void Sizes(SizeContext& ctx) {
    ctx.SetShape(0, ctx.ShapeOf(0));
    ctx.SetShape(1, ctx.ShapeWith(0, -1, {}));
  }

  static double Cost(const CostContext& ctx) {
    return CostContext::Count(ctx.Output()) * static_cast<double>(ctx.Input(1).back());
  }

 private:
  static constexpr int kBias = 2;
  static constexpr int kPast = 3;

  // `line` has room for the state and the steps, and begins with zeros.
  void Convolve(const RunContext& run, int64_t plane, int64_t channel, int64_t taps, std::span<float> line) const {
    const int64_t kept = (taps - 1) * dilation_;
    const int64_t steps = std::ssize(line) - kept;
    if (run.In(kPast) != nullptr) std::copy_n(run.In<float>(kPast) + plane * kept, kept, line.data());
    std::copy_n(run.In<float>(0) + plane * steps, steps, line.data() + kept);
    float* const y = run.Out<float>(0) + plane * steps;
    std::fill_n(y, steps, run.In(kBias) != nullptr ? run.In<float>(kBias)[channel] : 0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      if (steps >= kElementsPerTask || taps >= kElementsPerTask) CheckInterrupt();
      Blend(1, y, run.In<float>(1)[channel * taps + tap], line.data() + tap * dilation_, steps);
    }
    if (run.Out(1) != nullptr) std::copy_n(line.data() + steps, kept, run.Out<float>(1) + plane * kept);
  }

  bool has_swish_;
  int64_t dilation_;
};

}  // namespace

void RegisterSequenceLayers(Registry& registry) {
  registry.Add<RotaryEmbedding>("RotaryEmbedding")
      .Inputs({"X", "cos", "sin"})
      .WidensHalves()
      .Axes(RotaryEmbedding::Axes)
      .Sizes(ShapedLike(0))
      .NeedsOpset(23);
  registry.Add<LinearAttention>("LinearAttention")
      .Inputs({"query", "key", "value", "past_state?", "decay?", "beta?"})
      .Outputs({"Y", "present_state", "states?"})
      .WidensHalves()
      .Axes(LinearAttention::Axes)
      .Types(LinearAttention::Type)
      .Sizes(LinearAttention::Sizes)
      .NeedsOpset(27)
      .NeedsOpset(29, [](const Node& node) { return node.args.Has("v_num_heads") || node.outputs[2] != nullptr; });
  registry.Add<CausalConvWithState>("CausalConvWithState")
      .Inputs({"X", "W", "B?", "past_state?"})
      .Outputs({"Y", "present_state?"})
      .WidensHalves(2)
      .Axes(CausalConvWithState::Axes)
      .Sizes(CausalConvWithState::Sizes)
      .Cost(CausalConvWithState::Cost)
      .NeedsOpset(27)
      .NeedsOpset(29, WithArgument("dilation"));
}

}  // namespace caffe2_lite
