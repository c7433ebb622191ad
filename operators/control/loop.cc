#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/operands.h"
#include "operators/control/iterations.h"

namespace caffe2_lite {
namespace {

// The body maps (iteration, cond, carried...) to (cond, carried..., scanned...). The outputs are the last carried
// values and then the scanned ones, stacked. A `cond` that is left out is true at first.
class Loop final : public DynamicOperator {
 public:
  explicit Loop(const Args& args)
      : net_(args.GetNet("body")),
        num_carried_(std::ssize(net_->inputs) - 2),
        num_scanned_(std::ssize(net_->outputs) - 1 - num_carried_) {
    C2L_CHECK(num_carried_ >= 0, "the body has ", net_->inputs.size(),
              " inputs but must take at least the iteration number and the condition");
    C2L_CHECK(num_scanned_ >= 0, "the body has ", net_->outputs.size(), " outputs but must return the condition and ",
              num_carried_, " carried values");
  }

  void CompileSubnets(SubnetCompiler& compiler) override { body_ = compiler.Compile(*net_); }

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& caller) const override {
    CheckOperands(inputs, outputs);
    const int64_t trips =
        inputs[0] != nullptr ? ScalarOf<int64_t>("M", *inputs[0]) : std::numeric_limits<int64_t>::max();

    // The condition and then the carried values, as the body both takes and returns them.
    std::vector<Blob> state = {inputs[1] != nullptr ? *inputs[1] : Blob(Tensor::FromValues<bool>({}, {true}))};
    for (const Blob* initial : inputs.subspan(2, num_carried_)) state.push_back(*initial);
    Iterations iterations(*net_, body_, Iterations::Items::kBeforeState, std::move(state), inputs, caller);
    while (iterations.count() < trips && ScalarOf<bool>("cond", iterations.state()[0])) {
      const Blob number = Tensor::FromValues<int64_t>({}, {iterations.count()});
      iterations.Run({&number, 1});
    }

    const TensorInfo number = {DType::kInt64};
    std::vector<Blob> results = iterations.Finish({&number, 1});
    std::move(results.begin() + 1, results.begin() + 1 + std::ssize(outputs), outputs.begin());
  }

  // What is carried keeps its type, but may change its shape and even its rank.
  void Sizes(SizeContext& ctx) const {
    std::vector<Fact> parameters = {{DType::kInt64, 0}, {DType::kBool}};
    for (int i = 0; i < num_carried_; ++i) parameters.push_back({ctx.Input(2 + i).dtype});
    const std::vector<Fact> results = ctx.Trace(*net_, parameters);
    for (int i = 0; i + 1 < std::ssize(results); ++i) {
      ctx.Set(i, i < num_carried_ ? Fact::Common(parameters[2 + i], results[1 + i]) : Fact{results[1 + i].dtype});
    }
  }

 private:
  bool MayBreak() const {
    const Graph& graph = body_.program->graph();
    const Value* condition = graph.fetches()[0];
    while (const Node* copy = condition->ProducedBy("Copy")) condition = copy->inputs[0];
    if (condition->tensor() != nullptr) return !ScalarOf<bool>("cond", *condition->constant);
    return condition != graph.feeds()[1];
  }

  void CheckOperands(std::span<const Blob* const> inputs, std::span<const Blob> outputs) const {
    C2L_CHECK(inputs[0] != nullptr || inputs[1] != nullptr || MayBreak(),
              "a loop with neither M nor cond never ends, unless its body computes a condition");
    const std::span carried = inputs.subspan(2, body_.own_inputs - 2);
    const int64_t given = std::ssize(carried) - std::ranges::count(carried, nullptr);
    C2L_CHECK(given == std::ssize(carried) && given == num_carried_, "there are ", given,
              " initial values but the body carries ", num_carried_);
    C2L_CHECK(std::ssize(outputs) <= num_carried_ + num_scanned_, "there are ", outputs.size(),
              " outputs but the body gives only ", num_carried_ + num_scanned_);
  }

  std::shared_ptr<const Net> net_;
  int64_t num_carried_;
  int64_t num_scanned_;
  Subnet body_;
};

}  // namespace

void RegisterLoop(Registry& registry) {
  registry.Add<Loop>("Loop")
      .Inputs({"M?", "cond?", "initial?..."})
      .Outputs({"Y?..."})
      .Types(DeclaredBy("body", 1))
      .Sizes(SizeRuleOf<Loop>);
}

}  // namespace caffe2_lite
