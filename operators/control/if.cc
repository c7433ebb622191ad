#include <algorithm>
#include <memory>
#include <utility>

#include "caffe2_lite/execution/subnet.h"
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

 private:
  std::shared_ptr<const Net> then_net_;
  std::shared_ptr<const Net> else_net_;
  Subnet then_;
  Subnet else_;
};

}  // namespace

void RegisterIf(Registry& registry) { registry.Add<If>("If").Inputs({"cond"}).Outputs({"Y?..."}); }

}  // namespace caffe2_lite
