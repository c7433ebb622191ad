#include "operators/cpu/tuned/elementwise_chain.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

constexpr std::string_view kCarriedName = "y";

// On the host the links simply run in turn. That serves where a device declines the chain, and while planning.
class ElementwiseChain final : public Operator {
 public:
  explicit ElementwiseChain(const Args& args) {
    for (ChainLink& link : LinksOf(args)) {
      const Schema& schema = *Registry::Global().Find(link.type);
      members_.push_back({&schema, schema.Create(link.args), std::move(link.inputs), std::move(link.name)});
    }
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    std::vector<Step> steps;
    TensorInfo carried;
    for (const Member& member : members_) {
      Prepared prepared = PrepareMember(ctx, member, carried);
      carried = prepared.outputs[0];
      const auto reserve = [&](size_t bytes) { return ctx.ReserveScratch<std::byte>(static_cast<int64_t>(bytes)); };
      const size_t result = &member != &members_.back() ? reserve(ByteSize(carried.dtype, carried.shape)) : 0;
      steps.push_back({&member, std::move(prepared.kernel), reserve(prepared.scratch_bytes), result});
    }
    ctx.SetOutput(0, carried.dtype, carried.shape);
    return [steps = std::move(steps)](const RunContext& run) {
      void* y = nullptr;
      for (const Step& step : steps) {
        SmallBuffer<const void*> inputs(step.member->inputs.size());
        std::ranges::transform(step.member->inputs, inputs.data(), [&](int input) -> const void* {
          return input >= 0 ? run.In(input) : input == ChainLink::kCarried ? y : nullptr;
        });
        y = &step == &steps.back() ? run.Out(0) : run.Scratch<void>(step.result);
        step.kernel({inputs.data(), &y, run.Scratch<std::byte>(step.scratch), run.threads, nullptr});
      }
    };
  }

 private:
  struct Member {
    const Schema* schema;
    std::unique_ptr<OperatorBase> op;
    std::vector<int> inputs;
    std::string name;
  };

  struct Step {
    const Member* member;
    Kernel kernel;
    size_t scratch;
    size_t result;
  };

  static Prepared PrepareMember(const PrepareContext& chain, const Member& member, const TensorInfo& carried) {
    std::vector<Operand> operands;
    operands.reserve(member.inputs.size());
    for (const int input : member.inputs) {
      operands.push_back({input >= 0 ? &chain.Input(input) : input == ChainLink::kCarried ? &carried : nullptr});
    }
    PrepareContext ctx(chain.runtime(), *member.schema, std::move(operands), {true});
    try {
      return ctx.Finish(static_cast<const Operator&>(*member.op).Prepare(ctx));
    } catch (const Error& error) {
      Fail("in ", member.schema->type(), ' ', Quoted(member.name), ", which is fused with it: ", error);
    }
  }

  std::vector<Member> members_;
};

}  // namespace

Args ElementwiseChainArgs(std::span<const ChainLink> links) {
  Net net = {.name = "links", .outputs = {std::string(kCarriedName)}};
  for (const ChainLink& link : links) {
    Op& op = net.ops.emplace_back(Op{link.type, {}, net.outputs, link.args, link.name});
    for (const int input : link.inputs) {
      while (std::ssize(net.inputs) <= input) net.inputs.push_back(StrCat('x', net.inputs.size()));
      op.inputs.push_back(input >= 0 ? net.inputs[input] : input == ChainLink::kCarried ? net.outputs[0] : "");
    }
  }
  return {{"links", std::make_shared<const Net>(std::move(net))}};
}

std::vector<ChainLink> LinksOf(const Args& chain) {
  const Net& net = *chain.GetNet("links");
  std::vector<ChainLink> links;
  for (const Op& op : net.ops) {
    ChainLink& link = links.emplace_back(ChainLink{op.type, op.args, {}, op.name});
    for (const std::string& name : op.inputs) {
      const auto input = static_cast<int>(std::ranges::find(net.inputs, name) - net.inputs.begin());
      link.inputs.push_back(name.empty() ? ChainLink::kLeftOut : name == kCarriedName ? ChainLink::kCarried : input);
    }
  }
  return links;
}

void RegisterElementwiseChain(Registry& registry) {
  registry.Add<ElementwiseChain>("ElementwiseChain")
      .Inputs({"X..."})
      .Elementwise()
      .Internal()
      .Types(LikeInput(0))
      .Sizes(NoSizes);
}

}  // namespace caffe2_lite
