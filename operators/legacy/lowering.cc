#include "operators/legacy/lowering.h"

#include <utility>

#include "caffe2_lite/net/legacy.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/legacy/rules.h"

namespace caffe2_lite::legacy {

Lowering::Lowering(const Op& op, Context& context, std::vector<Op>& out)
    : Translator(op.type, op.inputs, op.outputs, context.names), op_(op), context_(context), out_(out) {
  SetAttributes(op.args);
}

void Lowering::Run() {
  const Rule& rule = FindRule(type());
  C2L_CHECK(!Output(0).empty(), "the operator has no output");
  // Caffe2's helpers put these on operators of any type. They choose among its kernels, or matter only to some types.
  Ignore({"order", "is_test", "use_cudnn", "cudnn_exhaustive_search", "exhaustive_search", "cudnn_state",
          "ws_nbytes_limit", "deterministic", "shared_buffer", "enable_tensor_core", "float16_compute", "force_algo",
          "force_algo_fwd", "force_algo_dgrad", "force_algo_wgrad", "algo", "convolution_transform_strategy",
          "net_pos"});
  rule(*this);
  CheckNothingIsIgnored("argument");
}

void Lowering::Append(Op op) {
  op.name = op_.name;
  op.device = op_.device;
  Registry::Global().Validate(op);
  context_.facts.Add(op);
  out_.push_back(std::move(op));
}

void Lowering::AppendConstant(Op op) {
  context_.facts.Add(op);
  context_.constants.push_back(std::move(op));
}

std::vector<std::string> LowerOps(Net& net, Context& context) {
  std::vector<std::string> problems;
  std::vector<Op> lowered;
  for (size_t position = 0; position < net.ops.size(); ++position) {
    Op& op = net.ops[position];
    const size_t first = lowered.size();
    try {
      if (IsLegacy(op)) {
        Lowering(op, context, lowered).Run();
        op.args = {};  // They may be a weight.
        continue;
      }
    } catch (const Error& error) {
      problems.push_back(StrCat("Caffe2's ", Locate(net, position), ", which writes ", Quoted(Join(op.outputs, ", ")),
                                ": ", error.what()));
      lowered.resize(first);
    }
    context.facts.Add(op);
    lowered.push_back(std::move(op));
  }
  net.ops = std::move(lowered);
  return problems;
}

}  // namespace caffe2_lite::legacy
