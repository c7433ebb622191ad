// A loss, and one step of each optimiser. They compute in float64.
#include <array>
#include <cmath>
#include <optional>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/operands.h"

namespace caffe2_lite {
namespace {

// X is [N, classes, positions...], and the mean is weighted by the targets' classes.
class NegativeLogLikelihoodLoss final : public Operator {
 public:
  explicit NegativeLogLikelihoodLoss(const Args& args)
      : reduction_(static_cast<Reduction>(args.Choice("reduction", {"mean", "sum", "none"}))) {
    if (args.Has("ignore_index")) ignored_ = args.Int("ignore_index");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, FloatTypes::kSet);
    const TensorInfo& target = ctx.Input(1, IndexTypes::kSet);
    C2L_CHECK(x.rank() >= 2, "X has shape ", x.shape, " but needs a batch and a class axis");
    Shape shape = x.shape;
    shape.erase(shape.begin() + 1);
    C2L_CHECK(target.shape == shape, "target has shape ", target.shape, " but X needs ", shape);
    C2L_CHECK(!ctx.HasInput(2) || ctx.InputLike(2, 0).shape == Shape{x.shape[1]}, "weight must have shape ",
              Shape{x.shape[1]});
    ctx.SetOutput(0, x.dtype, reduction_ == Reduction::kNone ? shape : Shape{});
    const auto compute =
        FloatTypes::Dispatch(x.dtype, []<class T>() { return &NegativeLogLikelihoodLoss::Compute<T>; });
    return [this, compute, split = SplitAtAxis(x.shape, 1), is_int64 = target.dtype == DType::kInt64](
               const RunContext& run) { (this->*compute)(run, split, is_int64); };
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, reduction_ == Reduction::kNone ? ctx.ShapeOf(1) : Dims()); }

 private:
  enum class Reduction : uint8_t { kMean, kSum, kNone };

  template <class T>
  void Compute(const RunContext& run, AxisSplit split, bool is_int64) const {
    double losses = 0;
    double weights = 0;
    for (int64_t i = 0; i < split.outer * split.inner; ++i) {
      const int64_t target = is_int64 ? run.In<int64_t>(1)[i] : run.In<int32_t>(1)[i];
      double loss = 0;
      if (target != ignored_) {
        C2L_CHECK(target >= 0 && target < split.length, "target ", target, " is out of range for ", split.length,
                  " classes");
        const double weight = run.In(2) != nullptr ? run.In<T>(2)[target] : 1;
        loss = -weight * run.In<T>(0)[(i / split.inner * split.length + target) * split.inner + i % split.inner];
        weights += weight;
      }
      losses += loss;
      if (reduction_ == Reduction::kNone) run.Out<T>(0)[i] = static_cast<T>(loss);
    }
    if (reduction_ != Reduction::kNone)
      *run.Out<T>(0) = static_cast<T>(reduction_ == Reduction::kMean ? losses / weights : losses);
  }

  Reduction reduction_;
  std::optional<int64_t> ignored_;
};

// The inputs are the rate R, the count T of earlier steps, then all the weights, all their gradients, and all of each
// kind of state. The outputs are the new weights and states in that order.
class Optimizer : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const final {
    CheckScalar("R", ctx.Input(0, FloatTypes::kSet).shape);
    CheckScalar("T", ctx.Input(1, {DType::kInt64}).shape);
    const int count = (ctx.num_inputs() - 2) / (2 + states_);
    C2L_CHECK(ctx.num_inputs() == 2 + count * (2 + states_) && ctx.num_outputs() == count * (1 + states_), "there are ",
              ctx.num_inputs() - 2, " inputs after T and ", ctx.num_outputs(), " outputs, but each weight has ",
              2 + states_, " and ", 1 + states_);
    std::vector<TensorInfo> weights;
    for (int i = 0; i < count; ++i) {
      const TensorInfo& x = weights.emplace_back(ctx.Input(2 + i, FloatTypes::kSet));
      for (int input = 2 + count + i; input < ctx.num_inputs(); input += count) {
        C2L_CHECK(ctx.Input(input) == x, "input ", input, " must be ", x.dtype, x.shape, " like its weight");
      }
      for (int output = i; output < ctx.num_outputs(); output += count) ctx.SetOutput(output, x.dtype, x.shape);
    }
    return [this, weights, count, is_double = ctx.Input(0).dtype == DType::kFloat64](const RunContext& run) {
      const auto steps = static_cast<double>(*run.In<int64_t>(1));
      const Progress progress = {Rate(is_double ? *run.In<double>(0) : *run.In<float>(0), steps), steps <= 0};
      for (int i = 0; i < count; ++i) {
        FloatTypes::Dispatch(weights[i].dtype,
                             [&]<class T>() { UpdateAll<T>(run, progress, i, count, weights[i].size()); });
      }
    };
  }

  DType Type(const Node& node, size_t output) const { return WeightOf(node, output).dtype; }

  void Sizes(SizeContext& ctx) const {
    for (int i = 0; i < ctx.num_outputs(); ++i) ctx.SetShape(i, WeightOf(ctx.node(), i).shape());
  }

 protected:
  struct Progress {
    double rate;
    bool is_first;
  };
  using State = std::array<double, 2>;

  Optimizer(const Args& args, int states) : states_(states), weight_decay_(args.Float("norm_coefficient", 0)) {}

  virtual double Rate(double initial, double /*steps*/) const { return initial; }
  // Returns the new weight.
  virtual double Update(Progress progress, double x, double gradient, State& state) const = 0;

 private:
  // The weight that an output is, or is a state of.
  const Value& WeightOf(const Node& node, size_t output) const {
    const int count = std::max(1, (node.num_own_inputs() - 2) / (2 + states_));
    return node.input(2 + static_cast<int>(output) % count);
  }

  template <class T>
  void UpdateAll(const RunContext& run, Progress progress, int index, int count, int64_t size) const {
    const auto in = [&](int kind) { return run.In<T>(2 + kind * count + index); };
    const auto out = [&](int kind) { return run.Out<T>(kind * count + index); };
    for (int64_t i = 0; i < size; ++i) {
      State state = {};
      for (int s = 0; s < states_; ++s) state[s] = in(2 + s)[i];
      out(0)[i] = static_cast<T>(Update(progress, in(0)[i], in(1)[i] + weight_decay_ * in(0)[i], state));
      for (int s = 0; s < states_; ++s) out(1 + s)[i] = static_cast<T>(state[s]);
    }
  }

  int states_;
  double weight_decay_;
};

class Adagrad final : public Optimizer {
 public:
  explicit Adagrad(const Args& args)
      : Optimizer(args, 1), decay_(args.Float("decay_factor", 0)), epsilon_(args.Float("epsilon", 1e-6F)) {}

 private:
  double Rate(double initial, double steps) const override { return initial / (1 + steps * decay_); }

  double Update(Progress progress, double x, double gradient, State& state) const override {
    state[0] += gradient * gradient;
    return x - progress.rate * gradient / (std::sqrt(state[0]) + epsilon_);
  }

  double decay_;
  double epsilon_;
};

class Adam final : public Optimizer {
 public:
  explicit Adam(const Args& args)
      : Optimizer(args, 2),
        alpha_(args.Float("alpha", 0.9F)),
        beta_(args.Float("beta", 0.999F)),
        epsilon_(args.Float("epsilon", 1e-6F)),
        shrinkage_(args.Float("norm_coefficient_post", 0)) {}

 private:
  double Rate(double initial, double steps) const override {
    return steps > 0 ? initial * std::sqrt(1 - std::pow(beta_, steps)) / (1 - std::pow(alpha_, steps)) : initial;
  }

  double Update(Progress progress, double x, double gradient, State& state) const override {
    auto& [mean, square] = state;
    mean = alpha_ * mean + (1 - alpha_) * gradient;
    square = beta_ * square + (1 - beta_) * gradient * gradient;
    return (1 - shrinkage_) * (x - progress.rate * mean / (std::sqrt(square) + epsilon_));
  }

  double alpha_;
  double beta_;
  double epsilon_;
  double shrinkage_;
};

class Momentum final : public Optimizer {
 public:
  explicit Momentum(const Args& args)
      : Optimizer(args, 1),
        alpha_(args.Float("alpha")),
        beta_(args.Float("beta")),
        nesterov_(args.Choice("mode", {"standard", "nesterov"}) == 1) {}

 private:
  double Update(Progress progress, double x, double gradient, State& state) const override {
    state[0] = alpha_ * state[0] + (progress.is_first ? 1 : beta_) * gradient;
    return x - progress.rate * (nesterov_ ? gradient + alpha_ * state[0] : state[0]);
  }

  double alpha_;
  double beta_;
  bool nesterov_;
};

}  // namespace

void RegisterTraining(Registry& registry) {
  registry.Add<NegativeLogLikelihoodLoss>("NegativeLogLikelihoodLoss")
      .Inputs({"X", "target", "weight?"})
      .WidensHalves()
      .Sizes(SizeRuleOf<NegativeLogLikelihoodLoss>);
  registry.Add<Adagrad>("Adagrad")
      .Inputs({"R", "T", "X..."})
      .Outputs({"Y..."})
      .Types(TypeRuleOf<Optimizer>)
      .Sizes(SizeRuleOf<Optimizer>);
  registry.Add<Adam>("Adam")
      .Inputs({"R", "T", "X..."})
      .Outputs({"Y..."})
      .Types(TypeRuleOf<Optimizer>)
      .Sizes(SizeRuleOf<Optimizer>);
  registry.Add<Momentum>("Momentum")
      .Inputs({"R", "T", "X..."})
      .Outputs({"Y..."})
      .Types(TypeRuleOf<Optimizer>)
      .Sizes(SizeRuleOf<Optimizer>);
}

}  // namespace caffe2_lite
