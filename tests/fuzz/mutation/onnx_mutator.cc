#include <onnx/onnx_pb.h>

#include "onnx_import/tensor_proto.h"
#include "tests/fuzz/mutation/graph_mutator.h"
#include "tests/fuzz/mutation/graphs.h"

namespace caffe2_lite::fuzz {
namespace {

struct OnnxDialect {
  using Model = onnx::ModelProto;
  using Node = onnx::NodeProto;
  using Attribute = onnx::AttributeProto;
  using StoredTensor = onnx::TensorProto;

  static auto& Nodes(Model& model) { return *model.mutable_graph()->mutable_node(); }
  static auto& Operands(Model& model) { return *model.mutable_graph()->mutable_initializer(); }
  static auto& Attributes(Node& node) { return *node.mutable_attribute(); }
  static const std::string& TypeOf(const Node& node) { return node.op_type(); }

  static Tensor Decode(const StoredTensor& stored) { return FromOnnx(stored); }
  static StoredTensor Encode(const Tensor& tensor, const std::string& name) { return ToOnnx(tensor, name); }

  static void AddOperand(Model& model, const StoredTensor& operand) { *Operands(model).Add() = operand; }
  static void AddOutput(Model& model, const std::string& name) { model.mutable_graph()->add_output()->set_name(name); }
  static void DropOutput(Model& model, const std::string& name) {
    RemoveFrom(*model.mutable_graph()->mutable_output(), [&](const auto& output) { return output.name() == name; });
  }
  static void ToggleFed(Model& model, const std::string& name) {
    auto& inputs = *model.mutable_graph()->mutable_input();
    if (!RemoveFrom(inputs, [&](const auto& input) { return input.name() == name; })) inputs.Add()->set_name(name);
  }

  // Each domain gets the later of the two versions.
  static void ImportDomains(Model& model, const Model& donor) {
    auto& opsets = *model.mutable_opset_import();
    for (const onnx::OperatorSetIdProto& wanted : donor.opset_import()) {
      const auto found = std::ranges::find(opsets, wanted.domain(), &onnx::OperatorSetIdProto::domain);
      onnx::OperatorSetIdProto& opset = found != opsets.end() ? *found : *opsets.Add();
      if (opset.version() < wanted.version()) opset = wanted;
    }
  }
  static void ChangeVersion(Model& model, Dice& dice) {
    if (model.opset_import().empty()) return;
    onnx::OperatorSetIdProto& opset = dice.Pick(*model.mutable_opset_import());
    opset.set_version(1 + dice.Below(opset.domain().empty() ? 28 : 5));
  }
};

GraphMutator<OnnxDialect> mutator;

}  // namespace

void RememberOnnx(std::string_view bytes) { mutator.Remember(bytes); }

std::string MutateOnnx(std::string_view bytes, Dice& dice) { return mutator.Mutate(bytes, dice); }

}  // namespace caffe2_lite::fuzz
