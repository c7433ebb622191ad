#include "operators/cpu/tuned/elementwise_chain.h"

#include <memory>
#include <optional>
#include <utility>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/conversion.h"
#include "operators/common/formula.h"

namespace caffe2_lite {
namespace {

// The links' formulas, joined into one. It also serves where a device declines the chain, and while planning.
class ElementwiseChain final : public Operator {
 public:
  explicit ElementwiseChain(const Args& args) {
    for (ChainLink& link : LinksOf(args)) {
      const Schema& schema = *Registry::Global().Find(link.type);
      std::unique_ptr<OperatorBase> op = schema.Create(link.args);
      const ElementOperator* const element = AsElementOperator(*op);
      C2L_CHECK(element != nullptr, link.type, " cannot be a link of a chain");
      members_.push_back({&schema, std::move(op), element, std::move(link.inputs), std::move(link.name)});
    }
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    Formula formula(ctx);
    std::vector<Term> results;
    results.reserve(members_.size());
    for (const Member& member : members_) {
      const size_t first_step = formula.steps().size();
      member.NamingItself([&] { results.push_back(Build(member, ctx, results, formula)); });
      // Only integer arithmetic can fail once it runs, by dividing by zero.
      if (!IntegerTypes::kSet.Contains(formula.info(results.back()).dtype)) continue;
      for (BlockLoop::Step& step : formula.steps().subspan(first_step)) {
        step.function.row = [&member, compute = std::move(step.function.row)](const Row& row) {
          member.NamingItself([&] { compute(row); });
        };
      }
    }
    return formula.Finish(results.back());
  }

 private:
  struct Member {
    template <class Action>
    void NamingItself(const Action& action) const {
      try {
        action();
      } catch (const Error& error) {
        Fail("in ", schema->type(), ' ', Quoted(name), ", which is fused with it: ", error);
      }
    }

    const Schema* schema;
    std::unique_ptr<OperatorBase> op;
    const ElementOperator* element;  // `op`, without its widening of halves.
    std::vector<int> inputs;
    std::string name;
  };

  // Only a device's chain gives halves to a link that computes in float32.
  static Term Build(const Member& member, const PrepareContext& chain, std::span<const Term> results,
                    Formula& formula) {
    std::vector<Term> terms(member.inputs.size());
    std::vector<Operand> operands(member.inputs.size());
    std::optional<DType> narrow;
    for (size_t i = 0; i < terms.size(); ++i) {
      const int input = member.inputs[i];
      if (input == ChainLink::kLeftOut) continue;
      terms[i] = input >= 0 ? input : results.end()[input - ChainLink::kCarried - 1];
      const DType dtype = formula.info(terms[i]).dtype;
      if (member.schema->widens_halves() && kHalfTypes.Contains(dtype)) {
        terms[i] = formula.Apply(Conversion(dtype, DType::kFloat32, chain.tuned()), {terms[i]});
        if (i == 0) narrow = dtype;
      }
      operands[i] = terms[i] == input ? chain.operand(input) : Operand{&formula.info(terms[i])};
    }
    const PrepareContext ctx(chain.runtime(), *member.schema, std::move(operands), {true});
    const Term result = member.element->Build(ctx, terms, formula);
    if (!narrow || formula.info(result).dtype != DType::kFloat32) return result;
    return formula.Apply(Conversion(DType::kFloat32, *narrow, chain.tuned()), {result});
  }

  std::vector<Member> members_;
};

}  // namespace

Args ElementwiseChainArgs(std::span<const ChainLink> links) {
  Net net = {.name = "links"};
  net.ops.reserve(links.size());
  for (const ChainLink& link : links) {
    Op op = {link.type, {}, {StrCat('y', net.ops.size())}, link.args, link.name};
    for (const int input : link.inputs) {
      while (std::ssize(net.inputs) <= input) net.inputs.push_back(StrCat('x', net.inputs.size()));
      op.inputs.push_back(input >= 0                     ? net.inputs[input]
                          : input == ChainLink::kLeftOut ? ""
                                                         : net.ops.end()[input - ChainLink::kCarried - 1].outputs[0]);
    }
    net.ops.push_back(std::move(op));
  }
  net.outputs = net.ops.back().outputs;
  return {{"links", std::make_shared<const Net>(std::move(net))}};
}

std::vector<ChainLink> LinksOf(const Args& chain) {
  const Net& net = *chain.GetNet("links");
  std::vector<ChainLink> links;
  links.reserve(net.ops.size());
  for (const Op& op : net.ops) {
    const int last = static_cast<int>(links.size()) - 1;
    ChainLink& link = links.emplace_back(ChainLink{op.type, op.args, {}, op.name});
    for (const std::string& name : op.inputs) {
      const int number = name.empty() ? 0 : std::stoi(name.substr(1));
      link.inputs.push_back(name.empty()     ? ChainLink::kLeftOut
                            : name[0] == 'x' ? number
                                             : ChainLink::kCarried - (last - number));
    }
  }
  return links;
}

void RegisterElementwiseChain(Registry& registry) {
  // Its result keeps the type and the rank of the node that it replaces.
  registry.Add<ElementwiseChain>("ElementwiseChain")
      .Inputs({"X..."})
      .Elementwise()
      .Internal()
      .Types(Gives(DType::kUndefined))
      .Sizes(NoSizes);
}

}  // namespace caffe2_lite
