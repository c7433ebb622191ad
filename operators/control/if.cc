#include <algorithm>
#include <memory>
#include <utility>

#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/operands.h"

namespace caffe2_lite {
namespace {

// Runs one of two subnets, which have no parameters, and returns its results.
class If final : public DynamicOperator {
 public:
  explicit If(const Args& args) : then_net_(args.GetNet("then_net")), else_net_(args.GetNet("else_net")) {
    C2L_CHECK(then_net_->inputs.empty() && else_net_->inputs.empty(), "a branch must have no inputs");
    C2L_CHECK(then_net_->outputs.size() == else_net_->outputs.size(), "then_net has ", then_net_->outputs.size(),
              " outputs but else_net has ", else_net_->outputs.size());
  }

  void CompileSubnets(SubnetCompiler& compiler) override {
    then_ = compiler.Compile(*then_net_);
    else_ = compiler.Compile(*else_net_);
  }

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& caller) const override {
    C2L_CHECK(outputs.size() == then_net_->outputs.size(), "there are ", outputs.size(),
              " outputs but the branches have ", then_net_->outputs.size());
    const Subnet& branch = ScalarOf<bool>("cond", *inputs[0]) ? then_ : else_;
    std::vector<Blob> results = branch.Run({}, inputs, caller);
    std::ranges::move(results, outputs.begin());
  }

  void Axes(AxisContext& ctx) const {
    const Track& condition = ctx.Input(0);
    if (condition.fact.form != AxisFact::Form::kSame) return;
    const bool is_known = !condition.values.empty();
    std::vector<Track> results =
        ctx.Trace(!is_known || ScalarOf<bool>("cond", condition.values[0]) ? *then_net_ : *else_net_, {});
    const std::vector<Track> others = is_known ? results : ctx.Trace(*else_net_, {});
    for (int i = 0; i < std::min<int64_t>(ctx.num_outputs(), std::ssize(results)); ++i) {
      if (results[i].fact != others[i].fact || results[i].infos != others[i].infos) continue;
      if (!is_known) results[i].values.clear();
      ctx.SetOutput(i, std::move(results[i]));
    }
  }

  void Sizes(SizeContext& ctx) const {
    const std::vector<Fact> then_results = ctx.Trace(*then_net_, {});
    const std::vector<Fact> else_results = ctx.Trace(*else_net_, {});
    const Dim cond = ctx.Scalar(0);
    for (int i = 0; i < std::ssize(then_results); ++i) {
      ctx.Set(i, cond.Is(1)   ? then_results[i]
                 : cond.Is(0) ? else_results[i]
                              : Fact::Common(then_results[i], else_results[i]));
    }
  }

 private:
  std::shared_ptr<const Net> then_net_;
  std::shared_ptr<const Net> else_net_;
  Subnet then_;
  Subnet else_;
};

}  // namespace

void RegisterIf(Registry& registry) {
  registry.Add<If>("If")
      .Inputs({"cond"})
      .Outputs({"Y?..."})
      .Axes(RuleOf<If>)
      .Types(DeclaredBy("then_net"))
      .Sizes(SizeRuleOf<If>);
}

}  // namespace caffe2_lite
