#include "operators/caffe2/lowering.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/net/caffe2_dialect.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/caffe2/rules.h"

namespace caffe2_lite::caffe2 {

Lowering::Lowering(const Net& net, size_t position, Context& context, std::vector<Op>& out)
    : Translator(net.ops[position].type, net.ops[position].inputs, net.ops[position].outputs, context.names),
      net_(net),
      position_(position),
      op_(net.ops[position]),
      context_(context),
      out_(out) {
  SetAttributes(op_.args);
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

NameSet Lowering::NamesReadLater() const {
  const Net rest = {.name = net_.name,
                    .ops = {net_.ops.begin() + static_cast<ptrdiff_t>(position_) + 1, net_.ops.end()},
                    .outputs = net_.outputs};
  NameSet names;
  for (const std::string& name : FreeNames(rest)) {
    if (std::ranges::count(op_.outputs, name) == 0) names.Insert(name);
  }
  return names;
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

std::vector<Error> LowerOps(Net& net, Context& context) {
  std::vector<Error> problems;
  std::vector<Op> lowered;
  for (size_t position = 0; position < net.ops.size(); ++position) {
    Op& op = net.ops[position];
    const size_t first = lowered.size();
    try {
      if (IsCaffe2(op)) {
        Lowering(net, position, context, lowered).Run();
        op.args = {};  // They may be a weight.
        continue;
      }
    } catch (const Error& error) {
      problems.push_back(MakeError("Caffe2's ", Locate(net, position), ", which writes ",
                                   Quoted(Join(op.outputs, ", ")), ": ", error));
      lowered.resize(first);
    }
    context.facts.Add(op);
    lowered.push_back(std::move(op));
  }
  net.ops = std::move(lowered);
  return problems;
}

}  // namespace caffe2_lite::caffe2
