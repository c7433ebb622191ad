// An If between two sets of constants, such as LongRoPE's tables of angles, is settled while preparing. It then ends no
// Plan, so a KV cache beside it can stay in place.
#include <algorithm>
#include <optional>
#include <vector>

#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {
namespace {

class ChooseConstant final : public Operator {
 public:
  explicit ChooseConstant(const Args& args) : then_(args.GetTensor("then")), else_(args.GetTensor("else")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& cond = ctx.Input(0, {DType::kBool});
    C2L_CHECK(cond.size() == 1, "cond has shape ", cond.shape, " but must have one element");
    return ctx.SetOutputValue(*ctx.Value(0).data<bool>() ? then_ : else_);
  }

  DType Type(const Node& /*node*/, size_t /*output*/) const { return then_.dtype(); }
  void Sizes(SizeContext& ctx) const { ctx.SetRank(0, then_.rank()); }

 private:
  Tensor then_;
  Tensor else_;
};

// The results of a branch that does nothing but give them.
std::optional<std::vector<Tensor>> ConstantsOf(const Net& branch) {
  if (branch.ops.size() != branch.outputs.size()) return {};
  std::vector<Tensor> constants;
  for (const std::string& name : branch.outputs) {
    const auto fill = std::ranges::find(branch.ops, std::vector{name}, &Op::outputs);
    if (fill == branch.ops.end() || fill->type != "GivenTensorFill" || fill->domain != kNativeDomain) return {};
    constants.push_back(fill->args.GetTensor("values"));
  }
  return constants;
}

RewriteResult ChooseConstants(Graph& graph, Node& node) {
  const std::optional<std::vector<Tensor>> then = ConstantsOf(*node.args.GetNet("then_net"));
  const std::optional<std::vector<Tensor>> other = ConstantsOf(*node.args.GetNet("else_net"));
  if (!then || !other || then->size() != node.outputs.size() || node.input(0).dtype != DType::kBool) return NoMatch();
  const auto are_alike = [](const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && a.rank() == b.rank();
  };
  if (!std::ranges::equal(*then, *other, are_alike)) return Declined("the branches differ in type or rank");
  const std::vector<Value*> outputs = node.outputs;
  for (size_t i = 0; i < outputs.size() && !node.erased; ++i) {
    if (outputs[i] == nullptr || (!outputs[i]->fetched && outputs[i]->uses.empty())) continue;
    const Args args = {{"then", (*then)[i]}, {"else", (*other)[i]}};
    graph.Replace(*outputs[i], graph.Insert(node, {"ChooseConstant", {node.inputs[0]}, args}));
  }
  return Applied();
}

}  // namespace

void RegisterConstantBranches(Registry& registry) {
  registry.Add<ChooseConstant>("ChooseConstant")
      .Inputs({"cond"})
      .ReadsValues({0})
      .Internal()
      .Types(TypeRuleOf<ChooseConstant>)
      .Sizes(SizeRuleOf<ChooseConstant>);
  registry.Add({"choose-constants", Stage::kSimplify, {"If"}, ChooseConstants, Target::kHost});
}

}  // namespace caffe2_lite
