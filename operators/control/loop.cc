#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "caffe2_lite/execution/subnet.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/operands.h"
#include "operators/control/scan_output.h"

namespace caffe2_lite {
namespace {

// The body maps (iteration, cond, carried...) to (cond, carried..., scanned...). The outputs are the last carried
// values and then the scanned ones, stacked. Without the input `cond` this is a for loop, and the body cannot end it.
class Loop final : public DynamicOperator {
 public:
  explicit Loop(const Args& args)
      : net_(args.GetNet("body")),
        num_carried_(std::ssize(net_->inputs) - 2),
        num_scanned_(std::ssize(net_->outputs) - 1 - num_carried_),
        num_captures_(std::ssize(CapturedNames({.type = "Loop", .args = {{"body", net_}}}))) {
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
    const bool has_condition = inputs[1] != nullptr;

    // The condition and then the carried values, as the body both takes and returns them.
    std::vector<Blob> state = {has_condition ? *inputs[1] : Blob(Tensor::FromValues<bool>({}, {true}))};
    for (const Blob* initial : inputs.subspan(2, num_carried_)) state.push_back(*initial);
    std::vector<ScanOutput> scans(num_scanned_);
    for (int64_t i = 0; i < trips && (!has_condition || ScalarOf<bool>("cond", state[0])); ++i) {
      try {
        Iterate(i, state, scans, inputs, caller);
      } catch (const Error& error) {
        Fail("iteration ", i, ": ", error.what());
      }
    }

    std::vector<Blob> results(std::make_move_iterator(state.begin() + 1), std::make_move_iterator(state.end()));
    for (const ScanOutput& scan : scans) results.emplace_back(scan.Finish(Declaration(1 + results.size())));
    std::move(results.begin(), results.begin() + std::ssize(outputs), outputs.begin());
  }

 private:
  void CheckOperands(std::span<const Blob* const> inputs, std::span<const Blob> outputs) const {
    C2L_CHECK(inputs[0] != nullptr || inputs[1] != nullptr, "a loop with neither M nor cond never ends");
    const std::span carried = inputs.subspan(2, inputs.size() - 2 - num_captures_);
    const int64_t given = std::ssize(carried) - std::ranges::count(carried, nullptr);
    C2L_CHECK(given == std::ssize(carried) && given == num_carried_, "there are ", given,
              " initial values but the body carries ", num_carried_);
    C2L_CHECK(std::ssize(outputs) <= num_carried_ + num_scanned_, "there are ", outputs.size(),
              " outputs but the body gives only ", num_carried_ + num_scanned_);
  }

  void Iterate(int64_t iteration, std::vector<Blob>& state, std::span<ScanOutput> scans,
               std::span<const Blob* const> inputs, Caller& caller) const {
    const Blob number = Tensor::FromValues<int64_t>({}, {iteration});
    std::vector<const Blob*> parameters = {&number};
    for (const Blob& blob : state) parameters.push_back(&blob);
    std::vector<Blob> results = body_.Run(std::move(parameters), inputs, caller);
    for (size_t i = 0; i < scans.size(); ++i) scans[i].Append(results[state.size() + i].tensor());
    results.resize(state.size());
    state = std::move(results);
  }

  const ValueInfo* Declaration(size_t body_output) const {
    const auto found = std::ranges::find(net_->output_info, net_->outputs[body_output], &ValueInfo::name);
    return found != net_->output_info.end() ? &*found : nullptr;
  }

  std::shared_ptr<const Net> net_;
  int64_t num_carried_;
  int64_t num_scanned_;
  int64_t num_captures_;  // They follow the operator's own inputs.
  Subnet body_;
};

}  // namespace

void RegisterLoop(Registry& registry) {
  registry.Add<Loop>("Loop").Inputs({"M?", "cond?", "initial?..."}).Outputs({"Y?..."});
}

}  // namespace caffe2_lite
