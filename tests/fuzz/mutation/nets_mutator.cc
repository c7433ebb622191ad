#include "caffe2_lite/net/tensor_proto.h"
#include "tests/fuzz/mutation/graph_mutator.h"
#include "tests/fuzz/mutation/graphs.h"

namespace caffe2_lite::fuzz {
namespace {

struct NetsDialect {
  using Model = Argument;
  using Node = OperatorDef;
  using Attribute = Argument;
  using StoredTensor = TensorProto;

  static NetDef& PredictNet(Model& model) {
    while (model.nets_size() < 2) model.add_nets();
    return *model.mutable_nets(1);
  }

  static auto& Nodes(Model& model) { return *PredictNet(model).mutable_op(); }
  static auto& Operands(Model& model) { return *model.mutable_tensors(); }
  static auto& Attributes(Node& node) { return *node.mutable_arg(); }
  static std::string TypeOf(const Node& node) { return StrCat(node.domain(), "::", node.type()); }

  static Tensor Decode(const StoredTensor& stored) { return FromProto(stored, {}); }
  static StoredTensor Encode(const Tensor& tensor, const std::string& name) {
    StoredTensor stored = ToProto(tensor, {});
    stored.set_name(name);
    return stored;
  }

  static void AddOperand(Model& model, const StoredTensor& operand) {
    *model.add_tensors() = operand;
    PredictNet(model).add_external_input(operand.name());
  }
  static void AddOutput(Model& model, const std::string& name) { PredictNet(model).add_external_output(name); }
  static void DropOutput(Model& model, const std::string& name) {
    RemoveFrom(*PredictNet(model).mutable_external_output(), [&](const std::string& output) { return output == name; });
  }
  static void ToggleFed(Model& model, const std::string& name) {
    if (!RemoveFrom(*model.mutable_strings(), [&](const std::string& fed) { return fed == name; }))
      model.add_strings(name);
  }

  static void ImportDomains(Model& /*model*/, const Model& /*donor*/) {}
  // Between Caffe2's meaning of an operator and ours.
  static void ChangeVersion(Model& model, Dice& dice) {
    if (Nodes(model).empty()) return;
    Node& node = dice.Pick(Nodes(model));
    node.set_domain(node.domain().empty() ? std::string(kNativeDomain) : "");
  }
};

GraphMutator<NetsDialect> mutator;

}  // namespace

void RememberNets(std::string_view bytes) { mutator.Remember(bytes); }

std::string MutateNets(std::string_view bytes, Dice& dice) { return mutator.Mutate(bytes, dice); }

}  // namespace caffe2_lite::fuzz
