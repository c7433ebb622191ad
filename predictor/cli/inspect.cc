#include <gflags/gflags.h>

#include <iostream>
#include <string>
#include <variant>
#include <vector>

#include "caffe2_lite/base/describe.h"
#include "predictor/cli/command.h"
#include "predictor/cli/flags.h"
#include "predictor/cli/net_text.h"
#include "predictor/cli/placement_text.h"
#include "predictor/cli/text.h"
#include "predictor/model_io.h"
#include "predictor/predictor_access.h"

DEFINE_bool(rewritten, false, "show the operators as they run, after folding and fusing");

namespace caffe2_lite::cli {
namespace {

void PrintValues(std::string_view title, const std::vector<ValueInfo>& infos) {
  Table table;
  for (const ValueInfo& info : infos) {
    table.push_back({NameText(info.name), Describe(info), info.has_default ? "has a default" : ""});
  }
  std::cout << title << '\n' << Format(table) << '\n';
}

// The tensor that an operator of the init net holds, if holding it is all that the operator does.
const Tensor* StoredTensor(const Op& op) {
  if (op.type != "GivenTensorFill" || op.outputs.size() != 1) return nullptr;
  return std::get_if<Tensor>(op.args.Find("values"));
}

void PrintInitNet(const Net& init) {
  Table weights;
  std::vector<Op> computed;
  int64_t elements = 0;
  size_t bytes = 0;
  for (const Op& op : init.ops) {
    if (const Tensor* tensor = StoredTensor(op)) {
      weights.push_back({Bytes(tensor->nbytes()), Describe(*tensor), NameText(op.outputs[0])});
      elements += tensor->size();
      bytes += tensor->nbytes();
    } else {
      computed.push_back(op);
    }
  }
  if (!computed.empty()) {
    std::cout << "Init net: " << Count(std::ssize(computed), "operator") << " besides the weights\n"
              << OperatorsText(computed) << '\n';
  }
  std::cout << "Weights: " << Count(std::ssize(weights), "tensor") << ", " << Count(elements, "element") << ", "
            << Bytes(bytes) << '\n'
            << Format(weights, 1);
}

// A value that a rewrite made may have no name, and goes by its number.
std::vector<std::string> NamesOf(std::span<Value* const> values) {
  std::vector<std::string> names;
  for (const Value* value : values) {
    if (value == nullptr) {
      names.emplace_back();
    } else {
      names.push_back(value->name.empty() ? StrCat('%', value->id) : value->name);
    }
  }
  return names;
}

std::vector<Op> RewrittenOperators(const Predictor& predictor) {
  std::vector<Op> ops;
  for (const Node& node : PredictorAccess::MainProgramOf(predictor).graph().nodes()) {
    const auto inputs = std::span(node.inputs).first(node.inputs.size() - node.captures.size());
    ops.push_back({node.type(), NamesOf(inputs), NamesOf(node.outputs), node.args, node.origin.name});
  }
  return ops;
}

int Inspect(Operands operands) {
  if (operands.size() != 1) throw UsageError("one MODEL is needed");
  if (WasGiven("dims") && !WasGiven("device")) throw UsageError("--dims needs --device");
  const DimensionSizes sizes = GivenDimensions();
  const NetPair nets = LoadModel(operands[0]);
  const bool is_rewritten = FLAGS_rewritten || WasGiven("device");
  std::vector<Op> ops = nets.predict.ops;
  PlacementText placement;
  if (is_rewritten) {
    const Predictor predictor = PredictorAccess::FromNets(nets, EngineOptions(), Device::Use::kPlanning);
    ops = RewrittenOperators(predictor);
    if (WasGiven("device")) placement = DescribePlacement(predictor, sizes);
  }

  const Signature signature(nets);
  PrintValues("Inputs", signature.inputs());
  PrintValues("Outputs", signature.outputs());
  std::cout << "Predict net: " << Count(std::ssize(ops), "operator") << (is_rewritten ? " after rewrites\n" : "\n")
            << OperatorsText(ops, placement.labels) << '\n';
  if (!placement.summary.empty()) std::cout << placement.summary << '\n';
  PrintInitNet(nets.init);
  return kExitSuccess;
}

}  // namespace

Command InspectCommand() {
  return {
      .name = "inspect",
      .synopsis = "MODEL",
      .summary = "List a model's inputs, outputs, operators and weights.",
      .details = R"(
An operator reads `outputs = Type(inputs) arguments  # name`, with its subnets indented below it. Any blob that the
nets write outside a subnet can be fetched or fed by "c2l run". Only constants are ever computed.

--device implies --rewritten, and shows where each operator would run. It needs no GPU. A free dimension takes its size
from --dims, or else is 1.
)",
      .flags = {{"rewritten"}, {"device", "DEVICE"}, {"dims", "NAME=SIZE,..."}, {"v", "LEVEL"}},
      .run = Inspect,
  };
}

}  // namespace caffe2_lite::cli
